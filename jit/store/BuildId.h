#pragma once

#include <string>

namespace hotshape {

/// Differs between any two builds of the compiler: the linker's hash of the file that holds it.
const std::string &compilerBuildId();

} // namespace hotshape
