#pragma once

#include "core/Chip.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/IR/PatternMatch.h"

namespace hotshape::backend {

/// From gpu and amdgpu to ROCDL: upstream's patterns, and cheaper shuffles and barriers.
void populateAmdPatterns(mlir::LLVMTypeConverter &converter, mlir::RewritePatternSet &patterns,
                         const Chip &chip);

/// Fails, with an error, if `op` is an AMD matrix instruction that is not in the chip's row.
mlir::LogicalResult checkAmdMatrixInstruction(mlir::Operation *op, const Chip &chip);

} // namespace hotshape::backend
