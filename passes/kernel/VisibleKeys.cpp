// Which keys a causal attention has to go through.
#include "dialects/plan/PlanOps.h"
#include "passes/kernel/Skeletons.h"

using namespace mlir;

namespace hotshape {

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

} // namespace hotshape
