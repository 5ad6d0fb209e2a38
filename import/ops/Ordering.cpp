// Running totals and top-k, written as reductions over all pairs of positions along the axis. That
// takes time in proportion to the square of its length.
#include "import/Converter.h"

namespace hotshape::onnx {
namespace {

/// For each position along the axis, a new next axis with the elements that count towards it, and
/// `neutral` in place of the others.
Value prefixes(const Call &call, Value x, int64_t axis, const Operand &neutral) {
  Value all = unsqueeze(x, {axis});
  Value lead = alongAxis(positions(x, axis), axis, all.rank()) - positions(all, axis + 1);
  Value counts = (call.flag("reverse") ? -lead : lead) >= (call.flag("exclusive") ? 1 : 0);
  return where(counts, all, neutral);
}

template <Reduction kKind>
Value cumulative(const Call &call) {
  Value x = call.input(0);
  int64_t axis = x.axis(knownInt(call.input(1), "axis"));
  return reduceAway(kKind, prefixes(call, x, axis, kKind == Reduction::Prod ? 1 : 0), axis + 1);
}

Value convertLogCumSumExp(const Call &call) {
  Value x = call.input(0);
  int64_t axis = x.axis(call.integer("axis", 0));
  Value total = logSumExp(prefixes(call, widen(x), axis, -kInfinity), {axis + 1});
  return cast(squeeze(total, {axis + 1}), x.type());
}

/// NaN counts as the greatest, and of equal elements the earlier comes first.
Values convertTopK(const Call &call) {
  Value x = call.input(0);
  int64_t axis = x.axis(call.integer("axis", -1));
  Sizes given = call.sizesFrom("k", 1).value_or(Sizes());
  check(given.size() == 1, "its k must be one value");
  call.emitter().requireAtMost(given.front(), x.size(axis), "its k is more than the axis holds");

  Value own = unsqueeze(x, {axis + 1}), other = unsqueeze(x, {axis});
  auto [high, low] = call.flag("largest", true) ? std::pair(other, own) : std::pair(own, other);
  Value isAhead = high > low, isTied = equal(high, low);
  if (isFloat(x.type())) {
    Value highIsNan = apply(Kind::IsNan, {high}), lowIsNan = apply(Kind::IsNan, {low});
    isAhead = isAhead | (highIsNan & ~lowIsNan);
    isTied = isTied | (highIsNan & lowIsNan);
  }
  isAhead = isAhead | (isTied & (positions(other, axis + 1) < positions(own, axis)));
  Value ranks = reduceAway(Reduction::Sum, cast(isAhead, ElementType::I64), axis + 1);

  Value wanted = alongAxis(call.emitter().iota(given.front()), axis, other.rank());
  Value holders = where(equal(unsqueeze(ranks, {axis}), wanted), positions(other, axis + 1), 0);
  Value indices = reduceAway(Reduction::Max, holders, axis + 1);
  return {gatherElements(x, indices, axis), indices};
}

} // namespace

ConverterTable orderingConverters() {
  return {
      {"CumProd", cumulative<Reduction::Prod>},
      {"CumSum", cumulative<Reduction::Sum>},
      {"LogCumSumExp", convertLogCumSumExp},
      {"TopK", convertTopK},
  };
}

} // namespace hotshape::onnx
