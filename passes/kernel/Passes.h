#pragma once

#include "mlir/Pass/Pass.h"

namespace hotshape {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/kernel/Passes.h.inc"

} // namespace hotshape
