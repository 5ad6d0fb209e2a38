#pragma once

#include "mlir/IR/Builders.h"

namespace hotshape {

/// What an elementwise hs op computes for one element, from signless `scalars`, one per operand.
///
/// It is branch-free, and made of `arith.constant` and of arith and math ops with the Elementwise
/// trait, so it can be vectorised op by op. f16 and bf16 are computed in f32, between an `extf` and
/// a `truncf` that carry `fastmath<contract>`: a pair of those may be dropped. The ones that an
/// explicit `hs.convert` gives are plain, and must stay.
mlir::Value buildScalar(mlir::OpBuilder &builder, mlir::Operation *elementwise,
                        mlir::ValueRange scalars);

/// What `hs.convert` computes. `from` and `to` are hs element types, which tell unsigned integers
/// apart; the value and the result are signless.
mlir::Value buildScalarConvert(mlir::OpBuilder &builder, mlir::Location location, mlir::Value value,
                               mlir::Type from, mlir::Type to);

} // namespace hotshape
