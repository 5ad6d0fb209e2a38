#pragma once

#include "tools/hotshape/Commands.h"

namespace hotshape::tool {

struct Invocation {
  /// Null after wrong usage, or once help has been printed.
  Command command = nullptr;
  Arguments arguments;
  std::string usageError;
};

Invocation parseCommandLine(int argc, char **argv);

} // namespace hotshape::tool
