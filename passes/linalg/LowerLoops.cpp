// The stacks of a loop, laid out so that its steps can work on their rows in place.
#include "passes/linalg/Lowerings.h"

using namespace mlir;

namespace hotshape {
namespace {

/// In elements, so it is at least the 16 bytes that a kernel expects of a buffer.
constexpr int64_t kRowAlignment = 16;

SizeList flatten(ArrayRef<SizeExpr> stack) { return {stack.front(), product(stack.drop_front())}; }

/// The shape itself if its rows are aligned, or else flat rows with padding.
SizeList alignRows(ArrayRef<SizeExpr> stack) {
  SizeList flat = flatten(stack);
  if (mod(flat[1], kRowAlignment) == 0)
    return SizeList(stack);
  return {flat[0], ceilDiv(flat[1], kRowAlignment) * kRowAlignment};
}

Laid dense(Value tensor, ArrayRef<SizeExpr> shape) {
  return {tensor, rowMajor(shape.size()), SizeList(shape)};
}

Value padRows(LinalgBuilder &b, Value stack, ArrayRef<SizeExpr> shape) {
  SizeList flat = flatten(shape), aligned = alignRows(shape);
  if (aligned == shape)
    return stack;
  return b
      .pad(dense(b.reshape(stack, flat), flat), SizeList{0, 0}, SizeList{0, aligned[1] - flat[1]},
           scalarAttr(getElementTypeOrSelf(stack), 0))
      .tensor;
}

Value cropRows(LinalgBuilder &b, Value stack, ArrayRef<SizeExpr> shape) {
  if (alignRows(shape) == shape)
    return stack;
  Laid padded = dense(stack, alignRows(shape));
  Laid flat = b.generate(flatten(shape), rowMajor(2), {}, padded, [&](ValueRange) {
    return b.extract(padded, [&](int axis) { return b.position(axis); });
  });
  return b.reshape(flat.tensor, shape);
}

} // namespace

SmallVector<Laid> buildRepeat(LinalgBuilder &b, ArrayRef<Laid> operands, size_t carried,
                              ArrayRef<hs::TensorType> results,
                              function_ref<SmallVector<Value>(ArrayRef<Laid>)> step) {
  SmallVector<Value> tensors;
  SmallVector<Attribute> argumentShapes, shapes;
  for (auto [position, operand] : llvm::enumerate(operands)) {
    Value tensor = b.arrange(operand, rowMajor(operand.shape.size())).tensor;
    tensors.push_back(position < carried ? tensor : padRows(b, tensor, operand.shape));
    argumentShapes.push_back(hs::SizeListAttr::get(
        b.getContext(), ArrayRef(operand.shape).drop_front(position < carried ? 0 : 1)));
  }
  SmallVector<Type> types;
  for (auto [position, type] : llvm::enumerate(results)) {
    SizeList shape = position < carried ? SizeList(type.getShape()) : alignRows(type.getShape());
    shapes.push_back(hs::SizeListAttr::get(b.getContext(), shape));
    types.push_back(plan::getTensorType(shape, toSignless(type.getElementType())));
  }
  auto repeat = plan::RepeatOp::create(b, types, ValueRange(tensors).take_front(carried),
                                       ValueRange(tensors).drop_front(carried),
                                       b.getArrayAttr(argumentShapes), b.getArrayAttr(shapes));
  {
    OpBuilder::InsertionGuard guard(b);
    Block *body = b.createBlock(&repeat.getBody());
    SmallVector<Laid> arguments;
    for (auto [operand, list] : llvm::zip(operands, argumentShapes)) {
      ArrayRef<SizeExpr> shape = cast<hs::SizeListAttr>(list).getValue();
      arguments.push_back(dense(
          body->addArgument(plan::getTensorType(shape, operand.elementType()), b.getLoc()), shape));
    }
    plan::YieldOp::create(b, step(arguments));
  }
  SmallVector<Laid> laid;
  for (auto [position, type, result] : llvm::enumerate(results, repeat.getResults()))
    laid.push_back(
        dense(position < carried ? result : cropRows(b, result, type.getShape()), type.getShape()));
  return laid;
}

} // namespace hotshape
