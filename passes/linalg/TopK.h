#pragma once

#include "passes/linalg/LinalgBuilder.h"

namespace hotshape {

/// The positions of the `count` elements with the greatest keys along `axis`, laid out in `order`.
/// `keyOf` gives an i32 or an i64. Elements with equal keys keep their order.
Laid buildTopK(LinalgBuilder &b, const Laid &input, LinalgBuilder::Body keyOf,
               const SizeExpr &count, int axis, const AxisOrder &order);

} // namespace hotshape
