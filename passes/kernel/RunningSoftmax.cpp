#include "passes/kernel/RunningSoftmax.h"

#include "passes/kernel/Skeletons.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;

namespace hotshape {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kFewKeys = 32;

} // namespace

Value RunningSoftmax::constant(const Layout &layout, double value) {
  return b_.splat(layout, b_.getF32FloatAttr(static_cast<float>(value)));
}

Value RunningSoftmax::times(Value tile, double factor) {
  return arith::MulFOp::create(b_, tile, constant(tile::layoutOf(tile.getType()), factor));
}

Value RunningSoftmax::sum(Value tile, bool withinThreads) {
  auto add = [&](ValueRange a, ValueRange b) { return Tiles{b_.add(a[0], b[0])}; };
  return b_.reduce(tile, add, withinThreads)[0];
}

Value RunningSoftmax::exp2(Value exponent) {
  return math::Exp2Op::create(b_, exponent, arith::FastMathFlags::afn);
}

double RunningSoftmax::lateScale() const {
  return (isBiased() ? 1 : problem_.scale) * std::numbers::log2e;
}

Value RunningSoftmax::scaleRows(Value tile, Value factors) {
  return arith::MulFOp::create(b_, tile, b_.relayout(factors, tile::layoutOf(tile.getType())));
}

/// The threads of a row keep their own parts of the sum until the end.
Tiles RunningSoftmax::start() {
  return {constant(rowLayout_, -kInfinity), constant(layout_.rows(/*withinThreads=*/true), 0)};
}

Value RunningSoftmax::score(Value products, const SizeExpr &batch, const SizeExpr &firstQuery,
                            const SizeExpr &firstKey) {
  Value scores = scalesLate() && !isBiased() ? products : times(products, problem_.scale);
  if (isBiased()) {
    Scope scope(b_, layout_);
    scope.fix(problem_.batch, batch).span(problem_.m, firstQuery, 0).span(problem_.k, firstKey, 1);
    // Rounding as the unfused graph does lets a huge finite mask swallow the scores.
    Type wide = b_.getF32Type();
    scores = b_.add(b_.convert(scope.evaluate(problem_.factors[3]), wide), scores);
    scores = b_.convert(b_.convert(scores, problem_.factors[0]->type), wide);
  }
  return mask(scores, firstQuery, firstKey);
}

/// Most steps have nothing to mask, and pass this loop by.
Value RunningSoftmax::mask(Value scores, const SizeExpr &firstQuery, const SizeExpr &firstKey) {
  SizeExpr keys = b_.extentOf(problem_.k), end = firstKey + layout_.extent(1);
  SizeExpr key = firstKey + tileIndex(layout_, 1);
  bool isRagged = mod(keys, layout_.extent(1)) != 0;
  SizeExpr lastSeen = problem_.causal ? firstQuery + b_.known(problem_.causal->diagonal) : 0;
  SizeExpr hidden = max(isRagged ? end - keys : 0, problem_.causal ? end - 1 - lastSeen : 0);
  return b_.loop(min(hidden, 1), "masked", scores, [&](const SizeExpr &, ValueRange before) {
    Value masked = before[0], never = constant(layout_, -kInfinity);
    if (problem_.causal)
      masked = b_.choose({lastSeen + tileIndex(layout_, 0) - key}, masked, b_.add(masked, never));
    return Tiles{isRagged ? b_.choose({keys - 1 - key}, masked, never) : masked};
  })[0];
}

/// While all keys so far are masked, any finite reference gives them the weight 0.
Value RunningSoftmax::referenceFor(Value peak) {
  Layout layout = tile::layoutOf(peak.getType());
  Value isMasked =
      arith::CmpFOp::create(b_, arith::CmpFPredicate::OEQ, peak, constant(layout, -kInfinity));
  return arith::SelectOp::create(b_, isMasked, constant(layout, 0), peak);
}

Value RunningSoftmax::weigh(Value tile, Value reference) {
  Value below =
      arith::SubFOp::create(b_, tile, b_.relayout(reference, tile::layoutOf(tile.getType())));
  return exp2(scalesLate() ? below : times(below, std::numbers::log2e));
}

/// The weights, from scores that are not yet scaled and a `reference` that is. One FMA makes each
/// exponent, but its unrounded product can be far from a huge reference. Such scores are scaled
/// first, by a loop that otherwise does not run.
Value RunningSoftmax::weighLate(Value scores, Value reference) {
  constexpr double kHuge = 0x1p22;
  Value shift = b_.relayout(arith::NegFOp::create(b_, reference), layout_);
  if (isBiased())
    return exp2(b_.multiplyAdd(scores, constant(layout_, lateScale()), shift));
  Value isHuge = b_.any(arith::CmpFOp::create(b_, arith::CmpFPredicate::OGT,
                                              math::AbsFOp::create(b_, reference),
                                              constant(rowLayout_, kHuge)));
  scores = b_.loop(b_.count(isHuge, "huge"), "once", scores, [&](const SizeExpr &, ValueRange raw) {
    return Tiles{times(raw[0], lateScale())};
  })[0];
  Value factor =
      arith::SelectOp::create(b_, isHuge, constant(layout_, 1), constant(layout_, lateScale()));
  return exp2(b_.multiplyAdd(scores, factor, shift));
}

RunningSoftmax::Step RunningSoftmax::absorb(Value scores, Value peak, Value total) {
  // A NaN reaches the sum anyway, so the maximum need not keep it.
  auto greater = [&](ValueRange a, ValueRange b) {
    return Tiles{arith::MaxNumFOp::create(b_, a[0], b[0])};
  };
  Value own = b_.reduce(scores, greater)[0];
  Step step{greater(peak, scalesLate() ? times(own, lateScale()) : own)[0]};
  Value reference = referenceFor(step.peak);
  step.weights = scalesLate() ? weighLate(scores, reference) : weigh(scores, reference);
  // Over few keys, the rounding of the weights does not average out unless their sum has it too.
  if (provablyAtMost(b_.extentOf(problem_.k), kFewKeys))
    step.weights = b_.convert(b_.convert(step.weights, problem_.factors[0]->type), b_.getF32Type());
  step.decay = weigh(peak, reference);
  step.total = b_.add(scaleRows(total, step.decay), sum(step.weights, /*withinThreads=*/true));
  step.weights = weightsForValues(b_, step.weights);
  step.decay = weightsForValues(b_, step.decay);
  return step;
}

Value RunningSoftmax::normalize(Value mixed, Value wholeTotal) {
  return scaleRows(mixed, scaleForTotals(b_, wholeTotal));
}

Value RunningSoftmax::merge(ArrayRef<Part> parts) {
  Value peak = parts.front().peak;
  for (const Part &part : parts.drop_front())
    peak = arith::MaxNumFOp::create(b_, peak, part.peak);
  Value reference = referenceFor(peak), total = constant(tile::layoutOf(peak.getType()), 0),
        mixed = total;
  for (const Part &part : parts) {
    Value weight = weigh(part.peak, reference);
    total = b_.multiplyAdd(part.wholeTotal, weight, total);
    mixed = b_.multiplyAdd(part.mixed, weightsForValues(b_, weight), mixed);
  }
  return normalize(mixed, total);
}

} // namespace hotshape
