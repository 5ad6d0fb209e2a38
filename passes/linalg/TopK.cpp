// The CPU takes each line whole. A GPU merges runs of entries, with a thread for each entry. There
// an i32 key and its position make one i64, so that no comparison has to look a key up.
#include "passes/linalg/TopK.h"

#include "passes/linalg/Lowerings.h"

using namespace mlir;

namespace hotshape {
namespace {

constexpr int64_t kPositionMask = 0xFFFF'FFFF, kLongestChunk = 64;

Laid dense(Value tensor) {
  SizeList shape = plan::getShape(tensor);
  return {tensor, rowMajor(shape.size()), shape};
}

Value store(LinalgBuilder &b, const Laid &source) {
  return b.arrange(source, rowMajor(source.shape.size())).tensor;
}

/// The best `count` of the entries, in order. See `plan.merge`.
Laid merge(LinalgBuilder &b, const Laid &entries, const SizeExpr &count, int axis,
           Value keys = nullptr) {
  constexpr int64_t kWays = 8, kWidestRun = 1 << 18;
  const SizeExpr &length = entries.shape[axis];
  Value runs = store(b, entries);
  for (int64_t width = 1;; width *= kWays) {
    int64_t ways = width == kWidestRun || provablyAtMost(length, width * kWays) ? 0 : kWays;
    Type type =
        withLength(runs, axis, plan::countMerged(length, count, width, ways), b.getI64Type());
    runs = plan::MergeOp::create(b, type, runs, b.size(count), b.size(length), keys, axis, width,
                                 ways);
    if (ways == 0)
      return dense(runs);
  }
}

/// The key in the high half. The low half is greater for an earlier position.
Laid packEntries(LinalgBuilder &b, const Laid &keys, int axis) {
  return b.map({keys, buildIota(b, keys.shape, axis)}, [&](ValueRange x) -> Value {
    Type wide = b.getI64Type();
    Value high =
        arith::ShLIOp::create(b, arith::ExtSIOp::create(b, wide, x[0]), b.scalar(wide, 32));
    return arith::OrIOp::create(b, high,
                                arith::XOrIOp::create(b, x[1], b.scalar(wide, kPositionMask)));
  });
}

Value positionOf(LinalgBuilder &b, Value entry) {
  Value mask = b.scalar(b.getI64Type(), kPositionMask);
  return arith::XOrIOp::create(b, arith::AndIOp::create(b, entry, mask), mask);
}

/// The length of chunk that leaves about as many chunks as candidates, or 1 if chunks do not pay.
int64_t chooseChunk(const SizeExpr &length, const SizeExpr &count) {
  constexpr int64_t kShortLine = 512, kUsualLine = 1 << 17, kShortestChunk = 4;
  if (provablyAtMost(length, kShortLine))
    return 1;
  for (int64_t chunk = kLongestChunk; chunk >= kShortestChunk; chunk /= 2)
    if (provablyAtMost(count, length.asConstant().value_or(kUsualLine) / (chunk * chunk)))
      return chunk;
  return 1;
}

/// With a new axis after `axis`, which runs along each chunk. The last is filled with least keys.
Laid cutIntoChunks(LinalgBuilder &b, const Laid &keys, int axis, int64_t chunk) {
  SizeList before(keys.shape.size(), 0), after = before, shape = keys.shape;
  shape[axis] = ceilDiv(keys.shape[axis], chunk);
  after[axis] = shape[axis] * chunk - keys.shape[axis];
  shape.insert(shape.begin() + axis + 1, chunk);
  Laid padded = b.pad(keys, before, after, b.getI32IntegerAttr(INT32_MIN));
  return dense(b.reshape(store(b, packEntries(b, padded, axis)), shape));
}

/// The entries of the `count` chunks whose best entries are best. They hold the best `count` of
/// all, since an entry of another chunk is beaten by one from each of these.
Laid findCandidates(LinalgBuilder &b, const Laid &keys, function_ref<Laid()> remakeKeys,
                    const SizeExpr &count, int axis, int64_t chunk) {
  Laid entries = cutIntoChunks(b, keys, axis, chunk);
  Laid leaders =
      b.reduce(entries, axis + 1, TypedAttr(b.getI64IntegerAttr(INT64_MIN)), [&](ValueRange x) {
        return LinalgBuilder::Scalars{arith::MaxSIOp::create(b, x[0], x[1])};
      })[0];

  // What two kernels share is stored, which takes longer than making the few candidates again.
  entries = cutIntoChunks(b, remakeKeys(), axis, chunk);
  SizeList shape = entries.shape;
  SizeExpr chunks = shape[axis], kept = min(count, chunks);
  shape[axis] = kept;
  Laid best = merge(b, leaders, kept, axis).stretched(shape);
  Laid candidates = b.generate(shape, rowMajor(shape.size()), best, entries, [&](ValueRange x) {
    Value number = arith::ShRUIOp::create(b, positionOf(b, x[0]),
                                          b.scalar(b.getI64Type(), llvm::Log2_64(chunk)));
    return b.extract(entries, [&](int other) -> Value {
      if (other != axis)
        return b.position(other);
      return plan::CheckedIndexOp::create(b, b.getIndexType(), number, b.size(chunks),
                                          "the choice of a top-k's candidates has failed");
    });
  });
  shape = keys.shape;
  shape[axis] = kept * chunk;
  return dense(b.reshape(candidates.tensor, shape));
}

/// `makeKeys` gives them in row-major order.
Value findPositions(LinalgBuilder &b, function_ref<Laid()> makeKeys, const SizeExpr &count,
                    int axis) {
  Laid keys = makeKeys();
  if (!b.chip().isGpu())
    return plan::TopKOp::create(b, withLength(keys.tensor, axis, count, b.getI64Type()),
                                keys.tensor, b.size(count), axis);
  if (keys.elementType().isInteger(64))
    return merge(b, buildIota(b, keys.shape, axis), count, axis, keys.tensor).tensor;

  constexpr int64_t kLongestLine = kPositionMask - kLongestChunk;
  SizeCondition fits{keys.shape[axis], SizeCondition::Relation::AtMost, kLongestLine};
  if (fits.decide() != true)
    plan::CheckOp::create(
        b, fits, "a GPU sorts lines of at most " + std::to_string(kLongestLine) + " elements");
  int64_t chunk = chooseChunk(keys.shape[axis], count);
  Laid entries = chunk == 1 ? packEntries(b, keys, axis)
                            : findCandidates(b, keys, makeKeys, count, axis, chunk);
  return store(
      b, b.map(merge(b, entries, count, axis), [&](ValueRange x) { return positionOf(b, x[0]); }));
}

} // namespace

Value buildOrderKey(LinalgBuilder &b, Value element, bool isUnsigned) {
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
  // Adding zero turns -0 into 0. Then the magnitude of a negative number has its bits flipped.
  Value number = widenExactly(b, element), greatest = constant(APInt::getSignedMaxValue(width));
  Value bits = arith::BitcastOp::create(
      b, type, arith::AddFOp::create(b, number, b.scalar(number.getType(), 0)));
  Value sign = arith::ShRSIOp::create(b, bits, b.scalar(type, width - 1));
  Value key = arith::XOrIOp::create(b, bits, arith::AndIOp::create(b, sign, greatest));
  Value isNan = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, number, number);
  return arith::SelectOp::create(b, isNan, greatest, key);
}

Laid buildTopK(LinalgBuilder &b, const Laid &input, LinalgBuilder::Body keyOf,
               const SizeExpr &count, int axis, const AxisOrder &order) {
  auto makeKeys = [&] { return dense(b.arrange(b.map(input, keyOf), order).tensor); };
  Laid positions{findPositions(b, makeKeys, count, positionIn(order, axis)), order, input.shape};
  positions.shape[axis] = count;
  return positions;
}

} // namespace hotshape
