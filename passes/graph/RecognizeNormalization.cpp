#include "passes/graph/Passes.h"
#include "passes/graph/Rewriting.h"

using namespace mlir;
using namespace hotshape::graph;

namespace hotshape {

#define GEN_PASS_DEF_RECOGNIZENORMALIZATION
#include "passes/graph/Passes.h.inc"

namespace {

hs::ReduceOp matchMean(Value value) {
  auto reduce = value.getDefiningOp<hs::ReduceOp>();
  return reduce && reduce.getKind() == hs::ReduceKind::Mean ? reduce : hs::ReduceOp();
}

/// The operand of the elementwise op of `kind` that gives `value`, or null.
Value undo(Kind kind, Value value) {
  Operation *producer = producedBy(value, kind);
  return producer ? producer->getOperand(0) : Value();
}

/// `v`, if `factor` is `1 / sqrt(v)`.
Value matchInverseRoot(Value factor) {
  Operation *quotient = producedBy(factor, Kind::Div);
  if (quotient && hs::getSplatFloat(quotient->getOperand(0)) == 1.0)
    return undo(Kind::Sqrt, quotient->getOperand(1));
  return undo(Kind::Rsqrt, factor);
}

/// `values / sqrt(radicand)` as one op, if `radicand` is `mean(values * values) + epsilon`.
Value buildNormalize(OpBuilder &builder, Location location, Value values, Value radicand) {
  if (!radicand)
    return {};
  auto [variance, epsilon] =
      splitNumber(producedBy(radicand, Kind::Add)).value_or(WithNumber{radicand, 0});
  hs::ReduceOp meanSquare = matchMean(variance);
  Operation *square = meanSquare ? producedBy(meanSquare.getInput(), Kind::Mul) : nullptr;
  if (!square || square->getOperand(0) != values || square->getOperand(1) != values)
    return {};
  Operation *difference = producedBy(values, Kind::Sub);
  hs::ReduceOp mean = difference ? matchMean(skipBroadcast(difference->getOperand(1))) : nullptr;
  bool isCentered = mean && mean.getInput() == difference->getOperand(0) &&
                    mean.getAxes() == meanSquare.getAxes();
  return hs::create<hs::NormalizeOp>(
      builder, location, isCentered ? hs::NormalizeKind::Layer : hs::NormalizeKind::Rms,
      isCentered ? mean.getInput() : values, meanSquare.getAxes(), epsilon);
}

Value recognize(OpBuilder &builder, Operation *op) {
  if (producedBy(op->getResult(0), Kind::Div))
    return buildNormalize(builder, op->getLoc(), op->getOperand(0),
                          undo(Kind::Sqrt, skipBroadcast(op->getOperand(1))));
  if (producedBy(op->getResult(0), Kind::Mul))
    for (int side : {0, 1})
      if (Value normalized =
              buildNormalize(builder, op->getLoc(), op->getOperand(side),
                             matchInverseRoot(skipBroadcast(op->getOperand(1 - side)))))
        return normalized;
  return {};
}

struct RecognizeNormalizationPass : impl::RecognizeNormalizationBase<RecognizeNormalizationPass> {
  void runOnOperation() override { rewriteOps(getOperation(), recognize); }
};

} // namespace
} // namespace hotshape
