#pragma once

#include "import/emit/Emitter.h"

namespace hotshape::onnx {

/// Loops are unrolled. Throws unless the number of steps is fixed, and small enough for that.
int64_t stepsToUnroll(const SizeExpr &steps);

} // namespace hotshape::onnx
