#include "passes/linalg/CpuProducts.h"

#include "dialects/hs/Constants.h"
#include "passes/linalg/Hints.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace hotshape {
namespace {

/// Whether `test` holds for all that `value` is a view of. It looks only a few views deep.
bool allSources(Value value, function_ref<bool(Operation *)> test, int viewsLeft = 4) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_nonnull<hs::ReshapeOp, hs::TransposeOp, hs::BroadcastOp, hs::SliceOp, hs::ConcatOp>(
          op))
    return op && test(op);
  return viewsLeft > 0 && llvm::all_of(op->getOperands(), [&](Value source) {
           return allSources(source, test, isa<hs::ConcatOp>(op) ? viewsLeft / 2 : viewsLeft - 1);
         });
}

bool hasKind(Operation *op, hs::ElementwiseKind kind) {
  auto elementwise = dyn_cast_or_null<hs::ElementwiseOp>(op);
  return elementwise && elementwise.getKind() == kind;
}

/// Perhaps with a cap, as in ReLU6.
bool isRelu(Operation *op) {
  if (hasKind(op, hs::ElementwiseKind::Min))
    op = op->getOperand(0).getDefiningOp();
  return hasKind(op, hs::ElementwiseKind::Max) &&
         llvm::any_of(op->getOperands(), [](Value x) { return hs::getSplatFloat(x) == 0.0; });
}

bool holdsBytes(Value value, ElementType type) {
  return allSources(value, [&](Operation *op) {
    if (hasKind(op, hs::ElementwiseKind::Convert))
      return hs::typeOf(op->getOperand(0)).getElement() == type;
    // The conversion of a small constant has been folded.
    auto literal = dyn_cast<hs::LiteralOp>(op);
    auto values = literal ? dyn_cast<DenseIntElementsAttr>(literal.getValue()) : nullptr;
    return values && llvm::all_of(values, [&](const APInt &x) {
             return type == ElementType::I8 ? x.isSignedIntN(8) : x.isIntN(8);
           });
  });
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
  if (!b.chip().isGpu() && allSources(product->getOperand(0), isRelu))
    sums.getDefiningOp()->setAttr(kSparseHint, b.getUnitAttr());
}

bool multipliesBytes(const LinalgBuilder &b, Operation *product) {
  return !b.chip().isGpu() && hs::typeOf(product->getResult(0)).getElement() == ElementType::I32 &&
         holdsBytes(product->getOperand(0), ElementType::U8) &&
         holdsBytes(product->getOperand(1), ElementType::I8);
}

Laid toQuads(LinalgBuilder &b, const Laid &wide, int axis) {
  SizeList none(wide.shape.size(), 0), extra = none;
  extra[axis] = ceilDiv(wide.shape[axis], kQuad) * kQuad - wide.shape[axis];
  return b.pad(narrowToBytes(b, wide), none, extra, scalarAttr(b.getI8Type(), 0));
}

Value multiplyAndSumBytes(LinalgBuilder &b, ArrayRef<SizeExpr> loops, size_t keptCount,
                          ArrayRef<Subscripted> factors) {
  Type type = b.getI32Type();
  Value sums =
      b.reduceLoops(loops, rowMajor(keptCount), factors, scalarAttr(type, 0), [&](ValueRange x) {
        Value lhs = arith::ExtUIOp::create(b, type, x[0]);
        Value rhs = arith::ExtSIOp::create(b, type, x[1]);
        return LinalgBuilder::Scalars{
            arith::AddIOp::create(b, x[2], arith::MulIOp::create(b, lhs, rhs))};
      })[0];
  sums.getDefiningOp()->setAttr(kBytesHint, b.getUnitAttr());
  return sums;
}

} // namespace hotshape
