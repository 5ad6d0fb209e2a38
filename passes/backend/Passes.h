// The last phase: from gpu, vector, scf, arith and math to the LLVM dialect with ROCDL or NVVM.
#pragma once

#include "core/Chip.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace hotshape {

/// Runs on the top module. The module and its kernels keep their discardable attributes.
void buildBackendPipeline(mlir::OpPassManager &manager, const Chip &chip);

} // namespace hotshape
