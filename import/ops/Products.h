#pragma once

#include "import/Converter.h"

namespace hotshape::onnx {

/// ONNX's Gemm.
Value convertGemm(const Call &call);

} // namespace hotshape::onnx
