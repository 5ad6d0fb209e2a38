// Attention on a GPU: a block keeps a tile of queries, and goes through the keys and values with a
// running softmax. The scores never leave the block.
#include "core/Numbers.h"
#include "passes/kernel/Skeletons.h"
#include "passes/kernel/StagingRing.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;

namespace hotshape {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Rounded up to whole instructions.
int64_t paddedLength(const KernelBuilder &b, const Axis &axis) {
  const MatrixInstruction *instruction = b.chip.findInstruction(b.schedule.instruction);
  std::optional<int64_t> length = b.extentOf(axis).asConstant();
  b.require(length.has_value(), "the lengths of a query and of a value must be constants");
  return roundUp(std::max<int64_t>(*length, 1),
                 instruction ? std::max({instruction->n, instruction->k, 16}) : 16);
}

class GpuAttention {
public:
  explicit GpuAttention(KernelBuilder &b)
      : b_(b), problem_(b.problem), input_(problem_.factors[0]->type), rows_(b.schedule.tileM),
        keys_(b.schedule.tileK), depth_(paddedLength(b, problem_.depth)),
        columns_(paddedLength(b, problem_.n)),
        scorer_(b, input_, rows_, keys_, b.schedule.unitsM, b.schedule.unitsN),
        mixer_(b, input_, rows_, columns_, b.schedule.unitsM, b.schedule.unitsN,
               {MatrixUnit::Source::Sums,
                Stager::sourceOf(problem_, problem_.factors[2], problem_.n, problem_.k)}),
        rowLayout_(scorer_.sums().rows()) {
    b.require(b.schedule.producers == 0, "attention has no producers");
    b.require(rowLayout_ == mixer_.sums().rows(), "a thread must keep its rows in both products");
  }

  void emit() {
    SizeExpr batches = b_.extentOf(problem_.batch), bands = ceilDiv(b_.extentOf(problem_.m), rows_);
    SizeExpr block = b_.launch(batches * bands, scorer_.threads());
    block = b_.groupByDie(block, batches * bands);
    firstRow_ = b_.takeDigit(block, bands, "band") * rows_;
    batch_ = b_.let(block, "batch", batches);
    SizeExpr steps = ceilDiv(b_.extentOf(problem_.k), keys_);
    int64_t slots =
        std::clamp<int64_t>(steps.asConstant().value_or(b_.schedule.stages), 1, b_.schedule.stages);
    Stager query(b_, scorer_, problem_.factors[0], problem_.m, problem_.depth, rows_, depth_, 1);
    Stager key(b_, scorer_, problem_.factors[1], problem_.k, problem_.depth, keys_, depth_, slots);
    Stager value(b_, mixer_, problem_.factors[2], problem_.n, problem_.k, columns_, keys_, slots);
    if (!mixer_.takesSumsOf(scorer_))
      weights_ = mixer_.allocate(rows_, keys_, 1, /*depthMajor=*/true);
    StagingRing queries(b_, scorer_, {&query}, 1, [&](size_t, const SizeExpr &) {
      return Stager::Place{batch_, firstRow_, 0};
    });
    StagingRing ring(b_, scorer_, {&key, &value}, slots, [&](size_t operand, const SizeExpr &step) {
      return operand == 0 ? Stager::Place{batch_, step * keys_, 0}
                          : Stager::Place{batch_, 0, step * keys_};
    });
    queries.start(1, /*lags=*/false, /*awaitsKernel=*/true);
    ring.start(steps, /*lags=*/false, /*awaitsKernel=*/false);
    queries.run({}, [](const SizeExpr &, const SizeExpr &, ValueRange) { return Tiles(); });
    Tiles start = {constant(rowLayout_, -kInfinity), constant(scorer_.sums().rows(true), 0),
                   constant(mixer_.sums(), 0)};
    Tiles end = ring.run(start, [&](const SizeExpr &step, const SizeExpr &slot, ValueRange state) {
      Value scores = scorer_.finish(
          scorer_.multiply(query.shared(), 0, key.shared(), slot, constant(scorer_.sums(), 0)));
      return absorb(addBias(scores, step), state, value.shared(), slot);
    });
    finish(end[1], end[2]);
  }

private:
  Value constant(const Layout &layout, double value) {
    return b_.splat(layout, b_.getF32FloatAttr(static_cast<float>(value)));
  }
  Value times(Value tile, double factor) {
    return arith::MulFOp::create(b_, tile, constant(tile::layoutOf(tile.getType()), factor));
  }
  /// A NaN reaches the sum anyway, so the maximum need not keep it.
  Value greater(Value lhs, Value rhs) { return arith::MaxNumFOp::create(b_, lhs, rhs); }

  Value sum(Value tile, bool withinThreads) {
    auto add = [&](ValueRange a, ValueRange b) { return Tiles{b_.add(a[0], b[0])}; };
    return b_.reduce(tile, add, withinThreads)[0];
  }

  /// Without a bias, a positive scale can wait until the exponent is formed.
  bool scalesLate() const { return problem_.factors.size() == 3 && problem_.scale > 0; }

  double lateScale() const { return problem_.scale * std::numbers::log2e; }

  Value addBias(Value scores, const SizeExpr &step) {
    Scope scope(b_, scorer_.sums());
    scope.fix(problem_.batch, batch_)
        .span(problem_.m, firstRow_, 0)
        .span(problem_.k, step * keys_, 1);
    if (!scalesLate())
      scores = times(scores, problem_.scale);
    if (problem_.factors.size() > 3) {
      // Rounding as the unfused graph does lets a huge finite mask swallow the scores.
      Type wide = b_.getF32Type();
      scores = b_.add(b_.convert(scope.evaluate(problem_.factors[3]), wide), scores);
      scores = b_.convert(b_.convert(scores, input_), wide);
    }
    SizeExpr count = b_.extentOf(problem_.k);
    if (mod(count, keys_) == 0)
      return scores;
    return b_.choose({count - 1 - step * keys_ - tileIndex(scorer_.sums(), 1)}, scores,
                     constant(scorer_.sums(), -kInfinity));
  }

  Value exp2(Value exponent) {
    return math::Exp2Op::create(b_, exponent, arith::FastMathFlags::afn);
  }

  /// The weights, from scores that are not yet scaled and a `reference` that is. One FMA makes each
  /// exponent, but its unrounded product can be far from a huge reference. Such scores are scaled
  /// first, by a loop that otherwise does not run.
  Value weighLate(Value scores, Value reference) {
    constexpr double kHuge = 0x1p22;
    const Layout &layout = scorer_.sums();
    Value isHuge = b_.any(arith::CmpFOp::create(b_, arith::CmpFPredicate::OGT,
                                                math::AbsFOp::create(b_, reference),
                                                constant(rowLayout_, kHuge)));
    scores =
        b_.loop(b_.count(isHuge, "huge"), "once", scores, [&](const SizeExpr &, ValueRange raw) {
          return Tiles{times(raw[0], lateScale())};
        })[0];
    Value factor =
        arith::SelectOp::create(b_, isHuge, constant(layout, 1), constant(layout, lateScale()));
    return exp2(
        b_.multiplyAdd(scores, factor, b_.relayout(arith::NegFOp::create(b_, reference), layout)));
  }

  /// The state is each row's greatest score, its sum of weights, and its weighted sum of values.
  Tiles absorb(Value scores, ValueRange state, const SharedTile &values, const SizeExpr &slot) {
    Value peak = b_.reduce(
        scores, [&](ValueRange a, ValueRange b) { return Tiles{greater(a[0], b[0])}; })[0];
    peak = greater(state[0], scalesLate() ? times(peak, lateScale()) : peak);
    // While all keys so far are masked, any finite reference gives them the weight 0.
    Value isMasked = arith::CmpFOp::create(b_, arith::CmpFPredicate::OEQ, peak,
                                           constant(rowLayout_, -kInfinity));
    Value reference = arith::SelectOp::create(b_, isMasked, constant(rowLayout_, 0), peak);
    auto weigh = [&](Value tile) {
      Value below =
          arith::SubFOp::create(b_, tile, b_.relayout(reference, tile::layoutOf(tile.getType())));
      return exp2(scalesLate() ? below : times(below, std::numbers::log2e));
    };
    Value weights = scalesLate() ? weighLate(scores, reference) : weigh(scores),
          decay = weigh(state[0]);
    auto decayed = [&](Value tile) {
      return arith::MulFOp::create(b_, tile, b_.relayout(decay, tile::layoutOf(tile.getType())));
    };
    // The threads of a row keep their own parts of the sum until the end.
    Value total = b_.add(decayed(state[1]), sum(weights, /*withinThreads=*/true));
    Value mixed = decayed(state[2]);
    if (!weights_)
      return {peak, total,
              mixer_.finish(mixer_.multiply(b_.convert(weights, input_), values, slot, mixed))};
    const Layout &layout = scorer_.sums();
    b_.store(b_.convert(weights, weights_->type), weights_->buffer,
             weights_->offset(0, tileIndex(layout, 0), tileIndex(layout, 1)));
    b_.sync(tile::SyncKind::Barrier);
    mixed = mixer_.finish(mixer_.multiply(*weights_, 0, values, slot, mixed));
    b_.sync(tile::SyncKind::Barrier);
    return {peak, total, mixed};
  }

  void finish(Value partialTotals, Value mixed) {
    const Layout &layout = mixer_.sums();
    Value scale = arith::DivFOp::create(b_, constant(rowLayout_, 1), sum(partialTotals, false));
    // With no keys at all, the result is an empty sum.
    scale = b_.choose({b_.extentOf(problem_.k) - 1}, scale, constant(rowLayout_, 0));
    Scope scope(b_, layout);
    scope.fix(problem_.batch, batch_).span(problem_.m, firstRow_, 0).span(problem_.n, 0, 1);
    scope.setTotal(0, 0, arith::MulFOp::create(b_, mixed, b_.relayout(scale, layout)));
    for (const Store &store : problem_.stores)
      scope.emit(store);
  }

  KernelBuilder &b_;
  const Problem &problem_;
  Type input_;
  int64_t rows_, keys_, depth_, columns_;
  /// Queries times keys, and weights times values.
  MatrixUnit scorer_, mixer_;
  Layout rowLayout_;
  SizeExpr batch_, firstRow_;
  /// Only if the weights cannot stay in registers.
  std::optional<SharedTile> weights_;
};

} // namespace

void emitGpuAttention(KernelBuilder &builder) { GpuAttention(builder).emit(); }

} // namespace hotshape
