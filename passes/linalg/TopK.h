#pragma once

#include "passes/linalg/LinalgBuilder.h"

namespace hotshape {

/// An i32 or i64 whose signed order is that of the elements. Both zeros are equal, NaN is above all
/// else, and no float gives the least integer.
mlir::Value buildOrderKey(LinalgBuilder &b, mlir::Value element, bool isUnsigned);

/// The positions of the `count` elements with the greatest keys along `axis`, laid out in `order`.
/// `keyOf` gives an i32 or an i64. Elements with equal keys keep their order.
Laid buildTopK(LinalgBuilder &b, const Laid &input, LinalgBuilder::Body keyOf,
               const SizeExpr &count, int axis, const AxisOrder &order);

} // namespace hotshape
