#pragma once

#include <string>
#include <string_view>

namespace hotshape::fuzz {

struct Parser {
  std::string_view name;
  /// May throw `Error`. Anything else that goes wrong is a finding.
  void (*read)(const std::string &bytes);
  /// For a format in which few changes of raw bytes get past the outermost layer.
  std::string (*mutate)(std::string_view bytes, unsigned seed) = nullptr;
};

/// Ends the process if there is none.
const Parser &findParser(std::string_view name);

} // namespace hotshape::fuzz
