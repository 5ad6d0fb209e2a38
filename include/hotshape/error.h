#pragma once

#include <stdexcept>
#include <string>

namespace hotshape {

/// The one way in which Hotshape reports failure. The message names the cause and, where there is
/// one, its place. The object that threw stays usable.
class Error : public std::runtime_error {
public:
  explicit Error(const std::string &message) : std::runtime_error(message) {}
};

} // namespace hotshape
