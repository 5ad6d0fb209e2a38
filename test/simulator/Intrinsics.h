#pragma once

#include "test/simulator/Kernel.h"

namespace hotshape::simulator {

/// An intrinsic on 32-bit values. It gets its first three operands, and zeros if it has fewer.
using WordFunction = uint32_t (*)(const Site *, uint32_t, uint32_t, uint32_t);

/// Null if there is none. `name` has no types, as in "llvm.amdgcn.rcp".
WordFunction findWordFunction(std::string_view name);

} // namespace hotshape::simulator
