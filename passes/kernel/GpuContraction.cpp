// A contraction on a GPU: one tile of sums for each block, fed through shared memory.
#include "core/Numbers.h"
#include "passes/kernel/Skeletons.h"
#include "passes/kernel/StagingRing.h"

using namespace mlir;

namespace hotshape {
namespace {

/// A bf16 instruction multiplies f32 too, part by part.
Type multipliedType(KernelBuilder &b) {
  const MatrixInstruction *instruction = b.chip.findInstruction(b.schedule.instruction);
  Type type = b.problem.factors[0]->type;
  return type.isF32() && instruction && instruction->input == ElementType::BF16 ? b.getBF16Type()
                                                                                : type;
}

class GpuContraction {
public:
  explicit GpuContraction(KernelBuilder &b)
      : b_(b), problem_(b.problem), schedule_(b.schedule), rows_(schedule_.tileM),
        columns_(schedule_.tileN),
        sumType_(problem_.reductions.front().identities.front().getType()),
        unit_(b, multipliedType(b), rows_, columns_, schedule_.unitsM, schedule_.unitsN,
              {Stager::sourceOf(problem_, problem_.factors[0], problem_.m, problem_.k),
               Stager::sourceOf(problem_, problem_.factors[1], problem_.n, problem_.k)}) {}

  void emit() {
    batches_ = b_.extentOf(problem_.batch);
    tilesM_ = ceilDiv(b_.extentOf(problem_.m), rows_);
    tilesN_ = ceilDiv(b_.extentOf(problem_.n), columns_);
    tileCount_ = batches_ * tilesM_ * tilesN_;
    int64_t depth = schedule_.tileK, split = schedule_.splitK, most = schedule_.blocks;
    b_.require(most == 0 || split == 1, "blocks that take several tiles cannot split k");
    SizeExpr blocks = most == 0 ? tileCount_ * split : min(tileCount_, most);
    SizeExpr block = b_.groupByDie(b_.launch(blocks, unit_.threads()), blocks);
    part_ = b_.takeDigit(block, split, "part");

    SizeExpr allSteps = ceilDiv(b_.extentOf(problem_.k), depth), share = ceilDiv(allSteps, split);
    SizeExpr first = part_ * share;
    SizeExpr steps = mod(allSteps, split) == 0 ? share : min(share, allSteps - first);
    int64_t slots = schedule_.stages;
    if (most == 0)
      slots = std::clamp<int64_t>(share.asConstant().value_or(slots), 1, slots);
    Stager a(b_, unit_, problem_.factors[0], problem_.m, problem_.k, rows_, depth, slots);
    Stager b(b_, unit_, problem_.factors[1], problem_.n, problem_.k, columns_, depth, slots);
    StagingRing ring(b_, unit_, {&a, &b}, slots, [&](size_t operand, const SizeExpr &step) {
      return Stager::Place{batch_, operand == 0 ? firstRow_ : firstColumn_, (first + step) * depth};
    });
    if (most == 0)
      placeTile(block);
    else
      ring.repeat(b_.let(ceilDiv(tileCount_ - block, most), "rounds"),
                  [&](const SizeExpr &round) { placeTile(round * most + block); });
    ring.start(steps, unit_.isAsynchronous() && !isSplit(), /*awaitsKernel=*/true);
    ring.forEachRound([&] {
      Value sums = isSplit() ? multiplyParts(ring, a.shared(), b.shared())
                             : multiply(ring, a.shared(), b.shared());
      if (split > 1)
        finishSplit(sums);
      else if (unit_.isFma() || most != 0) // The ring is already filling for the next tile.
        finish(0, rows_, sums);
      else
        finishThroughShared(sums);
    });
  }

private:
  /// Blocks that run at the same time get a compact patch of tiles, and so share their operands.
  void placeTile(SizeExpr number) {
    number = tile_ = b_.let(number, "tile", tileCount_);
    // So few columns are a compact patch already. A very high band must not overflow an index.
    constexpr int kCompact = 16;
    SizeExpr band = provablyAtMost(tilesN_, std::min(schedule_.bandM, kCompact)) ? 1
                    : schedule_.bandM > kCompact
                        ? b_.let(max(min(tilesM_, schedule_.bandM), 1), "rows")
                        : schedule_.bandM;
    SizeExpr inBatch = b_.takeDigit(number, tilesM_ * tilesN_, "in_batch");
    batch_ = b_.let(number, "batch", batches_);
    SizeExpr inBand = b_.takeDigit(inBatch, tilesN_ * band, "in_band");
    SizeExpr first = b_.let(inBatch, "band") * band;
    SizeExpr height =
        band == 1 || mod(tilesM_, band) == 0 ? band : b_.let(min(band, tilesM_ - first), "height");
    firstRow_ = b_.let(first + mod(inBand, height), "tile_m", tilesM_) * rows_;
    firstColumn_ = b_.let(floorDiv(inBand, height), "tile_n", tilesN_) * columns_;
  }

  Value multiply(StagingRing &ring, const SharedTile &a, const SharedTile &b) {
    auto consume = [&](const SizeExpr &, const SizeExpr &slot, ValueRange sums) {
      return Tiles{unit_.multiply(a, slot, b, slot, sums[0])};
    };
    return unit_.finish(ring.run(b_.zeros(unit_.sums(), sumType_), consume)[0]);
  }

  bool isSplit() const { return unit_.input() != problem_.factors[0]->type; }

  /// Products of parts that lie below f32's precision are left out, and the small ones come first.
  /// Matrix units truncate their sums, so each step starts from zero and is added with rounding.
  Value multiplyParts(StagingRing &ring, const SharedTile &a, const SharedTile &b) {
    auto consume = [&](const SizeExpr &, const SizeExpr &slot, ValueRange total) {
      Value sums = b_.zeros(unit_.sums(), sumType_);
      for (int64_t order = kSplitParts; order-- > 0;)
        for (int64_t part = 0; part <= order; ++part)
          sums = unit_.multiply(a, slot * kSplitParts + part, b, slot * kSplitParts + order - part,
                                sums);
      return Tiles{b_.add(total[0], unit_.finish(sums))};
    };
    return ring.run(b_.zeros(unit_.sums(), sumType_), consume)[0];
  }

  /// A thread that finds a split sum that is not finite does its sums again, with plain FMA.
  Value repaired(const Scope &scope, Value sums) {
    Value zeros = b_.zeros(scope.layout(), sumType_);
    Value nanUnlessFinite = arith::MulFOp::create(b_, sums, zeros);
    Value isSpoilt =
        b_.any(arith::CmpFOp::create(b_, arith::CmpFPredicate::UNO, nanUnlessFinite, zeros));
    return b_.loop(b_.count(isSpoilt, "again") * b_.extentOf(problem_.k), "k",
                   arith::SelectOp::create(b_, isSpoilt, zeros, sums).getResult(),
                   [&](const SizeExpr &k, ValueRange total) {
                     Scope at = Scope(scope).fix(problem_.k, k);
                     Value a = at.evaluate(problem_.factors[0]),
                           b = at.evaluate(problem_.factors[1]);
                     return Tiles{b_.multiplyAdd(a, b, total[0])};
                   })[0];
  }

  /// The epilogue for at most `count` rows of sums that start at row `first` of the tile.
  void finish(const SizeExpr &first, const SizeExpr &count, Value sums) {
    Scope scope(b_, tile::layoutOf(sums.getType()));
    scope.guard(count - 1 - tileIndex(scope.layout(), 0)).fix(problem_.batch, batch_);
    scope.span(problem_.m, firstRow_ + first, 0, rows_).span(problem_.n, firstColumn_, 1);
    scope.setTotal(0, 0, isSplit() ? repaired(scope, sums) : sums);
    for (const Store &store : problem_.stores)
      scope.emit(store);
  }

  /// A matrix unit leaves each thread short runs of different rows, which make poor accesses to
  /// global memory. They go through shared memory, a band of rows at a time.
  void finishThroughShared(Value sums) {
    // LDS is scarce, and more of it for the epilogue would mean fewer blocks at once.
    bool isAmd = b_.chip.backend == Backend::Amd;
    int64_t used = b_.reuseShared(), room = isAmd ? used : b_.chip.sharedBytes;
    int64_t pitch = columns_ + (isAmd ? 4 : 8), height = rows_;
    while (height % 32 == 0 && height * pitch * bytesOf(sumType_) > room)
      height /= 2;
    Value buffer = b_.shared(sumType_, height * pitch);
    b_.loop(rows_ / height, "rows", [&](const SizeExpr &band) {
      SizeExpr own = tileIndex(unit_.sums(), 0) - band * height;
      b_.sync(tile::SyncKind::Barrier);
      b_.store(sums, buffer, own * pitch + tileIndex(unit_.sums(), 1), {own, height - 1 - own});
      b_.sync(tile::SyncKind::Barrier);
      finishByRows(band * height, height, [&](const Layout &layout, const SizeExpr &row) {
        return b_.load(layout, buffer, row * pitch + tileIndex(layout, 1), {height - 1 - row});
      });
    });
  }

  /// For `height` rows from `first`, which `row` counts from. A rolled loop keeps the code small,
  /// however long the epilogue.
  void finishByRows(const SizeExpr &first, int64_t height,
                    function_ref<Value(const Layout &, const SizeExpr &row)> readSums) {
    int64_t width = std::gcd(divisibleWidth(b_, problem_.n, schedule_.vector), columns_);
    int64_t elements = problem_.work() > 24 || schedule_.splitK > 1 || isSplit() ? 16 : 32;
    int64_t rows =
        std::clamp<int64_t>(elements * b_.threads() / columns_ / (width == 1 ? 2 : 1), 1, height);
    Layout layout = copyLayout(1, columns_, rows, width, b_.threads());
    rows = layout.extent(0);
    b_.loop(divideUp(height, rows), "rows", [&](const SizeExpr &step) {
      finish(first + step * rows, height - step * rows,
             readSums(layout, step * rows + tileIndex(layout, 0)));
    });
  }

  /// Each block stores its sums. The last to arrive adds them all up, always in the same order.
  void finishSplit(Value sums) {
    int64_t split = schedule_.splitK;
    Value partial = b_.scratch(sumType_, tileCount_ * (split * rows_ * columns_));
    auto slot = [&](const SizeExpr &part, const SizeExpr &row, const Layout &layout) {
      return ((tile_ * split + part) * rows_ + row) * columns_ + tileIndex(layout, 1);
    };
    auto inside = [&](const SizeExpr &row) {
      return SizeList{rows_ - 1 - row, b_.extentOf(problem_.m) - 1 - firstRow_ - row};
    };
    SizeExpr ownRow = tileIndex(unit_.sums(), 0);
    b_.store(sums, partial, slot(part_, ownRow, unit_.sums()), inside(ownRow));
    b_.when(b_.arrive(tile_, tileCount_), [&] {
      finishByRows(0, rows_, [&](const Layout &layout, const SizeExpr &row) {
        int64_t unroll = std::gcd<int64_t>(split, 4);
        return b_.loop(split / unroll, "parts", b_.zeros(layout, sumType_),
                       [&](const SizeExpr &step, ValueRange before) {
                         Value total = before[0];
                         for (int64_t part = 0; part < unroll; ++part)
                           total = b_.add(total, b_.load(layout, partial,
                                                         slot(step * unroll + part, row, layout),
                                                         inside(row)));
                         return Tiles{total};
                       })[0];
      });
    });
  }

  KernelBuilder &b_;
  const Problem &problem_;
  const Schedule &schedule_;
  int64_t rows_, columns_;
  Type sumType_;
  MatrixUnit unit_;
  SizeExpr batches_, tilesM_, tilesN_, tileCount_;
  SizeExpr tile_, part_, batch_, firstRow_, firstColumn_;
};

} // namespace

void emitGpuContraction(KernelBuilder &builder) { GpuContraction(builder).emit(); }

} // namespace hotshape
