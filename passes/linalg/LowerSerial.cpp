// Scans, top-k and scatters. What is elementwise about them becomes maps, which fuse with their
// neighbours, around a plan op that walks along the axis.
#include "dialects/hs/Checks.h"
#include "passes/linalg/Lowerings.h"

using namespace mlir;

namespace hotshape {
namespace {

Laid widened(LinalgBuilder &b, const Laid &input) {
  if (computeTypeOf(input.elementType()) == input.elementType())
    return input;
  return b.map(input, [&](ValueRange x) { return widenExactly(b, x[0]); });
}

int64_t placeOf(int64_t axis, const AxisOrder &order) {
  return llvm::find(order, axis) - order.begin();
}

/// A signed integer that orders as `hs.top_k` orders the element.
Value buildKey(LinalgBuilder &b, Value element, bool isUnsigned) {
  unsigned width = std::max(element.getType().getIntOrFloatBitWidth(), 32U);
  IntegerType type = b.getIntegerType(width);
  auto constant = [&](const APInt &bits) {
    return arith::ConstantOp::create(b, b.getIntegerAttr(type, bits));
  };
  if (isa<IntegerType>(element.getType())) {
    if (element.getType() != type)
      return isUnsigned ? arith::ExtUIOp::create(b, type, element).getResult()
                        : arith::ExtSIOp::create(b, type, element).getResult();
    return isUnsigned ? arith::XOrIOp::create(b, element, constant(APInt::getSignMask(width)))
                      : element;
  }
  Value number = widenExactly(b, element), greatest = constant(APInt::getSignedMaxValue(width));
  Value bits = arith::BitcastOp::create(b, type, number), zero = b.scalar(type, 0);
  Value magnitude = arith::AndIOp::create(b, bits, greatest);
  Value isNegative = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, bits, zero);
  Value key =
      arith::SelectOp::create(b, isNegative, arith::SubIOp::create(b, zero, magnitude), magnitude);
  Value isNan = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, number, number);
  return arith::SelectOp::create(b, isNan, greatest, key);
}

} // namespace

Laid lower(hs::ScanOp op, const OpContext &context) {
  LinalgBuilder &b = context.builder;
  AxisOrder order = context.inputs[0].order();
  Value input = b.arrange(widened(b, context.inputs[0]), order).tensor;
  Value totals = plan::ScanOp::create(
      b, input.getType(),
      chooseCombiner(op.getKind(), context.elementType, isUnsigned(op.getInput())), input,
      placeOf(op.getAxis(), order), op.getExclusive(), op.getReverse());
  return narrowTo(b, {totals, order, context.shape}, context.elementType);
}

Laid lower(hs::TopKOp op, const OpContext &context) {
  LinalgBuilder &b = context.builder;
  Laid keys = b.map(context.inputs[0], [&](ValueRange x) -> Value {
    Value key = buildKey(b, x[0], isUnsigned(op.getInput()));
    return op.getSmallest() ? arith::SubIOp::create(b, b.scalar(key.getType(), -1), key) : key;
  });
  AxisOrder order = keys.order();
  Type type =
      plan::getTensorType(llvm::map_to_vector(order, [&](int axis) { return context.shape[axis]; }),
                          context.elementType);
  Value stored = b.arrange(keys, order).tensor, count = b.size(context.shape[op.getAxis()]);
  return {plan::TopKOp::create(b, type, stored, count, placeOf(op.getAxis(), order)), order,
          context.shape};
}

Laid lower(hs::ScatterOp op, const OpContext &context) {
  LinalgBuilder &b = context.builder;
  if (llvm::is_contained(context.inputs[2].shape, 0))
    return context.inputs[0];
  AxisOrder order = context.inputs[0].order();
  const SizeExpr &size = context.shape[op.getAxis()];
  Laid targets = b.map(context.inputs[1], [&](ValueRange x) {
    Value index =
        x[0].getType().isInteger(64) ? x[0] : arith::ExtSIOp::create(b, b.getI64Type(), x[0]);
    index = plan::CheckedIndexOp::create(b, b.getIndexType(), index, b.size(size),
                                         hs::describeBadIndex(op));
    return arith::IndexCastOp::create(b, b.getI64Type(), index);
  });
  targets.constant = targets.constant && size.isConstant();
  auto store = [&](const Laid &values) {
    return b.arrange(op.getKind() ? widened(b, values) : values, order).tensor;
  };
  Value input = store(context.inputs[0]), updates = store(context.inputs[2]);
  auto kind = op.getKind()
                  ? chooseCombiner(*op.getKind(), context.elementType, isUnsigned(op.getInput()))
                  : arith::AtomicRMWKind::assign;
  Value result =
      plan::ScatterOp::create(b, input.getType(), kind, input, b.arrange(targets, order).tensor,
                              updates, placeOf(op.getAxis(), order));
  return narrowTo(b, {result, order, context.shape}, context.elementType);
}

} // namespace hotshape
