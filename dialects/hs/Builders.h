// Checked construction of hs ops. Everything here throws an `Error` that names the op and the
// broken rule, and then leaves no broken op behind.
#pragma once

#include "dialects/hs/HsOps.h"

namespace hotshape::hs {

/// Makes any op with one tensor result from parts that may be wrong in any way. Infers the
/// result's type if `state` has none, checks the op and folds it, so the value may be an older one.
mlir::Value create(mlir::OpBuilder &builder, mlir::OperationState &state);

/// The same from the op's own arguments, in ODS order and as plain values:
///
///     create<DotOp>(builder, location, lhs, rhs)
///     create<ReduceOp>(builder, location, ReduceKind::Sum, x, ArrayRef<int64_t>{1})
///
/// Broadcast, reshape and slice end with the result's shape. Iota and sizes start with its type.
template <typename Op, typename... Arguments>
mlir::Value create(mlir::OpBuilder &builder, mlir::Location location, Arguments &&...arguments) {
  mlir::OperationState state(location, Op::getOperationName());
  if constexpr (Op::template hasTrait<mlir::OpTrait::InferredType>()) {
    Op::build(builder, state, mlir::Type(), std::forward<Arguments>(arguments)...);
    state.types.clear();
  } else {
    Op::build(builder, state, std::forward<Arguments>(arguments)...);
  }
  return create(builder, state);
}

/// Any kind but `Convert`. The operands have one shape.
mlir::Value createElementwise(mlir::OpBuilder &builder, mlir::Location location,
                              ElementwiseKind kind, mlir::ValueRange operands);
mlir::Value createConvert(mlir::OpBuilder &builder, mlir::Location location, mlir::Value input,
                          mlir::Type elementType);

/// The shape that NumPy's rules give. Sizes that differ and are not constants give an expression
/// that is right whichever is 1, and the broadcasts to it check them at call time.
SizeList broadcastShapes(llvm::ArrayRef<SizeExpr> lhs, llvm::ArrayRef<SizeExpr> rhs);
/// `createElementwise` after broadcasting the operands to their common shape.
mlir::Value createBroadcasting(mlir::OpBuilder &builder, mlir::Location location,
                               ElementwiseKind kind, mlir::ValueRange operands);

/// A large tensor is shared, not copied, and must not change afterwards.
mlir::Value createLiteral(mlir::OpBuilder &builder, mlir::Location location, const Tensor &tensor);
/// A scalar literal, broadcast to `type`.
mlir::Value createSplat(mlir::OpBuilder &builder, mlir::Location location, TensorType type,
                        double value);
/// An i64 tensor of rank 1, or of rank 0 from one size. Constants give a literal.
mlir::Value createSizes(mlir::OpBuilder &builder, mlir::Location location,
                        llvm::ArrayRef<SizeExpr> sizes);
mlir::Value createSize(mlir::OpBuilder &builder, mlir::Location location, const SizeExpr &size);

/// `step` builds the body with the same builder. It takes the carried values and then the rows, and
/// gives what the body yields.
mlir::ValueRange
createLoop(mlir::OpBuilder &builder, mlir::Location location, mlir::ValueRange carried,
           mlir::ValueRange stacks,
           llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::ValueRange)> step);

/// Adds nothing if the condition is proved.
void createRequire(mlir::OpBuilder &builder, mlir::Location location,
                   const SizeCondition &condition, llvm::StringRef message);

} // namespace hotshape::hs
