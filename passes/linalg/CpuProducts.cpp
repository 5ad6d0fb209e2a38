#include "passes/linalg/CpuProducts.h"

#include "passes/graph/Rewriting.h"
#include "passes/linalg/Hints.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace hotshape {
namespace {

/// Whether `value` comes from a ReLU, perhaps by way of a few views, or a cap as in ReLU6.
bool isRectified(Value value, int stepsLeft = 4) {
  if (std::optional<graph::WithNumber> floor =
          graph::splitNumber(graph::producedBy(value, graph::Kind::Max)))
    return floor->number == 0;
  Operation *op = value.getDefiningOp();
  if (stepsLeft == 0 || !op)
    return false;
  if (isa<hs::ConcatOp>(op))
    return llvm::all_of(op->getOperands(), [](Value part) { return isRectified(part, 0); });
  return (isa<hs::ReshapeOp, hs::TransposeOp, hs::SliceOp, hs::PadOp>(op) ||
          graph::producedBy(value, graph::Kind::Min)) &&
         isRectified(op->getOperand(0), stepsLeft - 1);
}

/// Where `wide` does nothing but widen bytes, those are read in place of a copy.
Laid narrowToBytes(LinalgBuilder &b, const Laid &wide) {
  auto generic = wide.tensor.getDefiningOp<linalg::GenericOp>();
  if (!generic || generic.getBody()->getOperations().size() != 2 ||
      !isa<arith::ExtUIOp, arith::ExtSIOp>(generic.getBody()->front()) ||
      !getElementTypeOrSelf(generic.getInputs()[0]).isInteger(8))
    return b.map(wide, [&](ValueRange x) { return b.narrow(x[0], b.getI8Type()); });
  Laid bytes{generic.getInputs()[0], {}, wide.shape, wide.constant};
  for (AffineExpr subscript : generic.getIndexingMapsArray().front().getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(subscript);
    bytes.axes.push_back(loop ? wide.axes[loop.getPosition()] : Laid::kUnit);
  }
  return bytes;
}

} // namespace

void hintAtZeros(LinalgBuilder &b, Operation *product, Value sums) {
  if (!b.chip().isGpu() && isRectified(product->getOperand(0)))
    sums.getDefiningOp()->setAttr(kSparseHint, b.getUnitAttr());
}

int64_t elementsPerWord(Operation *product, const OpContext &context, int depthAxis,
                        int columnAxis) {
  const Laid &rhs = context.inputs[1];
  const SizeExpr &depth = rhs.shape[depthAxis], &columns = rhs.shape[columnAxis];
  if (context.builder.chip().isGpu() || !isStatic({depth, columns}) || depth == 0 || columns == 1)
    return 1;
  if (context.elementType.isBF16())
    return rhs.constant && !context.inputs[0].constant && mod(depth, 2) == 0 ? 2 : 1;
  return multipliesBytes(product) ? 4 : 1;
}

Laid toWords(LinalgBuilder &b, const Laid &operand, int axis) {
  if (operand.elementType().isBF16())
    return operand;
  SizeList none(operand.shape.size(), 0), extra = none;
  extra[axis] = mod(-operand.shape[axis], 4);
  return b.pad(narrowToBytes(b, operand), none, extra, scalarAttr(b.getI8Type(), 0));
}

Value multiplyAndSumWords(LinalgBuilder &b, ArrayRef<SizeExpr> loops, size_t keptCount,
                          ArrayRef<Subscripted> factors) {
  Type type = b.getI32Type();
  auto addBytes = [&](ValueRange x) {
    Value lhs = arith::ExtUIOp::create(b, type, x[0]), rhs = arith::ExtSIOp::create(b, type, x[1]);
    return LinalgBuilder::Scalars{
        arith::AddIOp::create(b, x[2], arith::MulIOp::create(b, lhs, rhs))};
  };
  Value sums =
      getElementTypeOrSelf(factors[0].tensor).isBF16()
          ? multiplyAndSum(b, loops, keptCount, factors)
          : b.reduceLoops(loops, rowMajor(keptCount), factors, scalarAttr(type, 0), addBytes)[0];
  sums.getDefiningOp()->setAttr(kWordsHint, b.getUnitAttr());
  return sums;
}

} // namespace hotshape
