// Operators whose output sizes depend on data.
#include "import/Converter.h"

namespace hotshape::onnx {
namespace {

Value flatten(Value x) { return reshape(x, {x.count()}); }

Value runningCount(Value flags, int64_t axis = 0) {
  return flags.emitter().create<hs::ScanOp>(Reduction::Sum, cast(flags, ElementType::I64).ir(),
                                            axis, false, false);
}

/// A vector of this length, with each update at its target.
Value scatterInto(const SizeExpr &length, Value targets, Value updates) {
  return updates.emitter().create<hs::ScatterOp>(filled(updates, {length}, 0).ir(), targets.ir(),
                                                 updates.ir(), int64_t{0}, hs::ReduceKindAttr());
}

/// The row-major positions of the elements that are not 0.
Value findNonZero(Value x) {
  Emitter &emitter = x.emitter();
  Value flags = flatten(cast(x, ElementType::Bool));
  // Place 0 takes all that are not wanted.
  Value packed =
      scatterInto(x.count() + 1, where(flags, runningCount(flags), 0), emitter.iota(x.count()));
  Value count = reduce(Reduction::Sum, cast(flags, ElementType::I64), {0});
  return slice(packed, 0, 1, emitter.readSize(count));
}

Value convertNonZero(const Call &call) {
  Value x = call.input(0), found = findNonZero(x);
  if (x.rank() == 0)
    return filled(found, {0, found.size(0)}, 0);
  Values coordinates;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    coordinates.push_back(found / product(x.sizes(axis + 1, x.rank())) % x.size(axis));
  return stack(coordinates, 0);
}

Value convertCompress(const Call &call) {
  Value x = call.has("axis") ? call.input(0) : flatten(call.input(0));
  check(call.input(1).rank() == 1, "its condition must have rank 1");
  return gather(x, findNonZero(call.input(1)), call.integer("axis", 0));
}

/// Stable.
Value sortingOrder(Value keys) {
  return keys.emitter().create<hs::TopKOp>(keys.ir(), keys.size(0), int64_t{0}, true);
}

/// Sorts by each column in turn, from the last.
Value lexicalOrder(Value rows) {
  if (rows.size(1) == 1)
    return sortingOrder(flatten(rows));
  auto sortBy = [](const Values &given) {
    return Values{gather(given[0], sortingOrder(gather(given[1], given[0], 0)), 0)};
  };
  Emitter &emitter = rows.emitter();
  return emitter.loop({emitter.iota(rows.size(0))}, {reverse(transpose(rows, {1, 0}), 0)}, sortBy)
      .front();
}

Values convertUnique(const Call &call) {
  Value x = call.has("axis") ? call.input(0) : flatten(call.input(0));
  int64_t axis = x.axis(call.integer("axis", 0));
  SizeExpr length = x.size(axis);
  Value rows = moveAxis(x, axis, 0);
  rows = reshape(rows, {length, product(rows.sizes(1, rows.rank()))});
  Value order = lexicalOrder(rows), place = call.emitter().iota(length);
  Value earlier = gather(order, maximum(place - 1, 0), 0);
  Value differs = ~equal(gather(rows, order, 0), gather(rows, earlier, 0));
  Value isFirst = equal(place, 0) | reduceAway(Reduction::Max, differs, 1);
  Value inverse = scatterInto(length, order, runningCount(isFirst) - 1);

  Value starts = findNonZero(isFirst), firsts = gather(order, starts, 0);
  SizeExpr groups = starts.size(0);
  Value counts = slice(concat({starts, call.emitter().sizes({length})}, 0), 0, 1, groups) - starts;
  if (!call.flag("sorted", true)) {
    Value byArrival = sortingOrder(firsts);
    firsts = gather(firsts, byArrival, 0);
    counts = gather(counts, byArrival, 0);
    inverse = gather(scatterInto(groups, byArrival, call.emitter().iota(groups)), inverse, 0);
  }
  return {gather(x, firsts, axis), firsts, inverse, counts};
}

/// Boxes along one of their two axes.
struct Extent {
  Value low, high;

  Extent(Value boxes, int64_t axis, bool isCentered) {
    Value first = pick(boxes, -1, axis), second = pick(boxes, -1, axis + 2);
    low = isCentered ? first - second / 2 : minimum(first, second);
    high = isCentered ? first + second / 2 : maximum(first, second);
  }
};

/// The intersection over the union, which is 0 or NaN if a box has no area.
Value overlapOf(Value boxes, Value others, bool isCentered) {
  Values shared, own, theirs;
  for (int64_t axis : {0, 1}) {
    Extent one(boxes, axis, isCentered), other(others, axis, isCentered);
    shared.push_back(maximum(minimum(one.high, other.high) - maximum(one.low, other.low), 0));
    own.push_back(one.high - one.low);
    theirs.push_back(other.high - other.low);
  }
  Value intersection = shared[0] * shared[1];
  return intersection / (own[0] * own[1] + theirs[0] * theirs[1] - intersection);
}

Value firstTrue(Value flags, const SizeExpr &count) {
  return flags.emitter().create<hs::TopKOp>(cast(flags, ElementType::I32).ir(), count, int64_t{2},
                                            false);
}

Value pickBoxes(Value boxes, Value indices) {
  return gatherElements(boxes, broadcast(unsqueeze(indices, {3}), join(indices.shape(), {4})), 2);
}

/// Which of the boxes `[batch, class, candidate, 4]`, the best first, no better kept one overlaps.
/// It stops once the first `most` of those are known.
///
/// Each step looks at the best few that are undecided. One that overlaps none before it is kept,
/// and rules out all that it overlaps. So a step decides at least one box, and mostly many.
Value suppress(Value boxes, Value isCandidate, Value most, Value threshold, bool isCentered) {
  constexpr int64_t kBoxesPerStep = 32;
  SizeExpr few = min(boxes.size(2), kBoxesPerStep);
  auto overlaps = [&](Value rows, Value columns) {
    return overlapOf(unsqueeze(rows, {3}), unsqueeze(columns, {2}), isCentered) > threshold;
  };
  auto carry = [&](Value isOpen, Value isKept) {
    Value matters = isOpen & (runningCount(isKept, 2) < most);
    return Values{reshape(reduce(Reduction::Max, matters, {0, 1, 2}), {}), matters, isKept};
  };
  auto step = [&](const Values &given) {
    Value isOpen = given[1], places = firstTrue(isOpen, few);
    Value best = pickBoxes(boxes, places), isReal = gatherElements(isOpen, places, 2);
    Value among = overlaps(best, best);
    Value isBlocked = among & (positions(among, 2) < positions(among, 3));
    Value stays = isReal & ~reduceAway(Reduction::Max, isBlocked, 2);
    Value isHit = reduceAway(Reduction::Max, overlaps(best, boxes) & unsqueeze(stays, {3}), 2);
    Value isKept = boxes.emitter().create<hs::ScatterOp>(
        given[2].ir(), places.ir(), stays.ir(), int64_t{2},
        hs::ReduceKindAttr::get(boxes.ir().getContext(), Reduction::Max));
    return carry(isOpen & ~isHit & ~isKept, isKept);
  };
  Values results = boxes.emitter().repeatWhile(
      carry(isCandidate, filled(isCandidate, isCandidate.shape(), 0)), step);
  return results.back() & (runningCount(results.back(), 2) <= most);
}

Value convertNonMaxSuppression(const Call &call) {
  Emitter &emitter = call.emitter();
  Value scores = call.input(1);
  check(scores.rank() == 3, "its scores must have rank 3");
  Value boxes = conform(call.input(0), {scores.size(0), scores.size(2), 4});
  auto setting = [&](size_t input, ElementType type) {
    return call.optional(input) ? reshape(call.input(input), {}) : emitter.scalar(type, 0);
  };
  SizeExpr width = scores.size(2);
  Value counts = emitter.size(width);
  if (call.optional(4)) { // Most boxes score too low, and need not even be sorted.
    Value passes = scores > setting(4, scores.type());
    counts = reduce(Reduction::Sum, cast(passes, ElementType::I64), {2});
    width = emitter.readSize(maximum(reduce(Reduction::Max, counts, {0, 1}), 0));
    scores = where(passes, scores, -kInfinity);
  }
  Value order = emitter.create<hs::TopKOp>(scores.ir(), width, int64_t{2}, false);
  boxes = broadcast(unsqueeze(boxes, {1}), join(scores.shape(), {4}));
  Value isKept = suppress(
      pickBoxes(boxes, order), broadcast(positions(order, 2) < counts, order.shape()),
      setting(2, ElementType::I64), setting(3, scores.type()), call.flag("center_point_box"));
  Value found = findNonZero(isKept), row = found / width;
  return stack({row / scores.size(1), row % scores.size(1), gather(flatten(order), found, 0)}, 1);
}

} // namespace

ConverterTable selectionConverters() {
  return {
      {"Compress", convertCompress},
      {"NonMaxSuppression", convertNonMaxSuppression},
      {"NonZero", convertNonZero},
      {"Unique", convertUnique},
  };
}

} // namespace hotshape::onnx
