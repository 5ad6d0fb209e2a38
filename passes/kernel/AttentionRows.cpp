// What the attention of the CPU and of GPUs do alike: which keys to go through, and how a row ends.
#include "dialects/plan/PlanOps.h"
#include "passes/kernel/Skeletons.h"

using namespace mlir;

namespace hotshape {
namespace {

/// Zero wherever `test` is zero or NaN.
Value ifPositive(KernelBuilder &b, Value test, Value value) {
  Value zeros = b.zeros(tile::layoutOf(test.getType()), b.getF32Type());
  return arith::SelectOp::create(
      b, arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, test, zeros), value, zeros);
}

} // namespace

SizeExpr countVisibleKeys(KernelBuilder &b, const SizeExpr &batch, const SizeExpr &endQuery) {
  const Problem &problem = b.problem;
  SizeExpr keys = b.extentOf(problem.k);
  if (!problem.causal || b.extentOf(problem.causal->parts) == 0)
    return keys;
  // All threads read all parts, so that they agree without a word.
  Layout layout = Layout().registers(plan::AttentionOp::kMostParts, 1);
  Scope scope(b, layout.threads(b.threads(), Layout::kReplicated));
  scope.fix(problem.batch, batch).span(problem.causal->parts, 0, 1, int64_t{1} << 30);
  Value parts = scope.evaluate(problem.causal->spoilt);
  Value isSpoilt = b.any(arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, parts, parts));
  // One key is enough to tell a query that sees none from an attention that has none.
  SizeExpr seen =
      max(max(endQuery, plan::AttentionOp::kUncheckedKeys) + b.known(problem.causal->diagonal), 1);
  return b.let(min(seen + b.count(isSpoilt, "spoilt") * keys, keys), "visible");
}

Value weightsForValues(KernelBuilder &b, Value weights) {
  return b.problem.zeroesNan ? ifPositive(b, weights, weights) : weights;
}

Value scaleForTotals(KernelBuilder &b, Value totals) {
  Layout layout = tile::layoutOf(totals.getType());
  Value scale = arith::DivFOp::create(b, b.splat(layout, b.getF32FloatAttr(1)), totals,
                                      arith::FastMathFlags::arcp);
  if (b.problem.zeroesNan)
    return ifPositive(b, totals, scale);
  // With no keys at all, the result is an empty sum.
  return b.choose({b.extentOf(b.problem.k) - 1}, scale, b.zeros(layout, b.getF32Type()));
}

} // namespace hotshape
