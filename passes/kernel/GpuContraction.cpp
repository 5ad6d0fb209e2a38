// A contraction on a GPU: one tile of sums for each block, fed through shared memory.
#include "core/Numbers.h"
#include "passes/kernel/BoxStore.h"
#include "passes/kernel/ProducerRing.h"
#include "passes/kernel/Skeletons.h"
#include "passes/kernel/TileOrder.h"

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
    Stager::Operand left{problem_.factors[0], problem_.m, problem_.k, rows_, schedule_.tileK};
    Stager::Operand right{problem_.factors[1], problem_.n, problem_.k, columns_, schedule_.tileK};
    if (schedule_.splitK == 1 && Stager::canShare(b_, unit_, right, schedule_.cluster))
      cluster_ = schedule_.cluster;
    launch();
    int64_t slots = schedule_.stages;
    SizeExpr share = ceilDiv(allSteps(), schedule_.splitK), first = part_ * share;
    steps_ =
        mod(allSteps(), schedule_.splitK) == 0 ? share : max(min(share, allSteps() - first), 0);
    if (schedule_.blocks == 0)
      slots = std::clamp<int64_t>(share.asConstant().value_or(slots), 1, slots);
    Stager a(b_, unit_, left, slots), b(b_, unit_, right, slots, cluster_);
    auto placeOf = [&](size_t operand, const SizeExpr &step) {
      return Stager::Place{batch_, operand == 0 ? firstRow_ : firstColumn_,
                           (first + step) * schedule_.tileK};
    };
    operands_ = {&a.shared(), &b.shared()};
    if (std::optional<BoxStore> store = BoxStore::create(b_, unit_))
      boxStore_.emplace(*store);
    // The sums may take the place of the operands, but not that of the signals, which come next.
    if (b_.chip.backend == Backend::Nvidia &&
        (schedule_.splitK > 1 ? schedule_.cluster > 1 : goesThroughShared()))
      b_.reserveShared(sumsHeight(b_.chip.sharedBytes) * sumsPitch() * bytesOf(sumType_));
    if (schedule_.producers > 0) {
      ProducerRing ring(b_, unit_, {&a, &b}, slots, steps_ * rounds_, cluster_, placeOf);
      return runBesideProducers(ring, slots);
    }
    placeTile(0);
    BarrierRing ring(b_, unit_, {&a, &b}, slots, placeOf);
    ring.start(steps_, lags(), /*awaitsKernel=*/true);
    auto consume = [&](const SizeExpr &, const SizeExpr &slot, ValueRange sums) {
      return Tiles{multiply(slot, sums[0])};
    };
    Value sums = ring.run(b_.zeros(unit_.sums(), sumType_), consume)[0];
    finishTile(sums, scopeOf(unit_.sums(), 0, rows_), 0);
  }

private:
  SizeExpr allSteps() const { return ceilDiv(b_.extentOf(problem_.k), schedule_.tileK); }
  bool isSplit() const { return unit_.input() != problem_.factors[0]->type; }
  /// Whether a step's products go on while the next step starts.
  bool lags() const { return unit_.isAsynchronous() && !isSplit(); }

  /// The blocks of a cluster count as one here, with a tile that is so many times as high.
  void launch() {
    int64_t split = schedule_.splitK, most = schedule_.blocks;
    b_.require(most == 0 || (split == 1 && schedule_.producers > 0),
               "blocks that take several tiles need producers, and cannot split k");
    batches_ = b_.extentOf(problem_.batch);
    tilesM_ = ceilDiv(b_.extentOf(problem_.m), rows_ * cluster_);
    tilesN_ = ceilDiv(b_.extentOf(problem_.n), columns_);
    tileCount_ = batches_ * tilesM_ * tilesN_;
    SizeExpr blocks = most == 0 ? tileCount_ * split : min(tileCount_, most / cluster_);
    firstTile_ =
        b_.groupByDie(b_.launch(blocks * cluster_, unit_.threads() * schedule_.teams), blocks);
    rank_ = b_.takeDigit(firstTile_, cluster_, "rank");
    part_ = b_.takeDigit(firstTile_, split, "part");
    rounds_ = most == 0 ? 1 : b_.let(ceilDiv(tileCount_ - firstTile_, most / cluster_), "rounds");
  }

  void placeTile(const SizeExpr &round) {
    SizeExpr number = tile_ =
        b_.let(round * (schedule_.blocks / cluster_) + firstTile_, "tile", tileCount_);
    SizeExpr inBatch = b_.takeDigit(number, tilesM_ * tilesN_, "in_batch");
    batch_ = b_.let(number, "batch", batches_);
    auto [row, column] = placeInBands(b_, inBatch, tilesM_, tilesN_);
    firstRow_ = (row * cluster_ + rank_) * rows_;
    firstColumn_ = column * columns_;
  }

  void produce(ProducerRing &ring) {
    placeTile(0);
    ring.startEarly(steps_);
    b_.waitForPreviousKernel();
    b_.loop(rounds_, "round", [&](const SizeExpr &round) {
      if (round != 0)
        placeTile(round);
      ring.fillAll(steps_, round * steps_);
    });
    ring.drain(rounds_ * steps_);
  }

  void runBesideProducers(ProducerRing &ring, int64_t slots) {
    int64_t teams = schedule_.teams, lag = lags() && slots > 1 ? 1 : 0;
    Relay relay(b_, teams);
    int64_t held = unit_.sums().count(Layout::Owner::Register) * (isSplit() ? 2 : 1);
    SmallVector<const Node *> early;
    if (!goesThroughShared())
      early = chooseEarlyLoads(held, registersForTiles(b_, &ring));
    forkProducers(b_, &ring, cluster_, held, [&] { produce(ring); });
    b_.waitForPreviousKernel();
    b_.loop(ceilDiv(rounds_ - relay.group(), teams), "lap", [&](const SizeExpr &lap) {
      SizeExpr round = lap * teams + relay.group(), passed = round * steps_;
      placeTile(round);
      Scope scope = scopeOf(unit_.sums(), 0, rows_);
      for (const Node *load : early)
        scope.evaluate(load);
      relay.wait(lap);
      auto consume = [&](const SizeExpr &step, ValueRange before) {
        Value sums = multiply(ring.acquire(passed + step), before[0]);
        if (lags())
          b_.sync(tile::SyncKind::WaitProducts, lag);
        ring.release(passed + step - lag, step - lag);
        return Tiles{sums};
      };
      Value sums = b_.loop(steps_, "step", b_.zeros(unit_.sums(), sumType_), consume)[0];
      relay.pass();
      if (lag != 0) {
        b_.sync(tile::SyncKind::WaitProducts, 0);
        ring.release(passed + steps_ - 1, steps_ - 1);
      }
      finishTile(sums, scope, relay.group());
    });
    if (boxStore_)
      boxStore_->drain();
  }

  /// Of f32, the products of parts that lie below its precision are left out, and the small ones
  /// come first. Matrix units truncate their sums, so each step starts from zero and is added with
  /// rounding.
  Value multiply(const SizeExpr &slot, Value total) {
    const auto [a, b] = operands_;
    if (!isSplit())
      return unit_.multiply(*a, slot, *b, slot, total);
    Value sums = b_.zeros(unit_.sums(), sumType_);
    for (int64_t order = kSplitParts; order-- > 0;)
      for (int64_t part = 0; part <= order; ++part)
        sums = unit_.multiply(*a, slot * kSplitParts + part, *b, slot * kSplitParts + order - part,
                              sums);
    return b_.add(total, unit_.finish(sums));
  }

  /// Not if the ring is already filling for the next tile, or other blocks may still signal to it.
  bool goesThroughShared() const {
    return !boxStore_ && !unit_.isFma() && schedule_.blocks == 0 && cluster_ == 1;
  }

  /// Loads of the epilogue that wait in registers while the tile is multiplied, the largest first.
  /// Their registers are added to `held`, up to `most`.
  SmallVector<const Node *> chooseEarlyLoads(int64_t &held, int64_t most) const {
    SetVector<const Node *> early;
    int64_t sums = unit_.sums().count(Layout::Owner::Register);
    int64_t rows = unit_.sums().rows().count(Layout::Owner::Register);
    bool isVectorised = divisibleWidth(b_, problem_.n, 2) == 2;
    for (bool isWhole : {true, false})
      for (const Store &store : problem_.stores)
        problem_.walk(store.value, [&](const Node *node) {
          if (node->kind != Node::Kind::Load || !problem_.gathers.empty() || !isVectorised ||
              !Problem::isContiguous(node->offset, problem_.n) ||
              problem_.m.appearsIn(node->offset) != isWhole)
            return;
          int64_t registers =
              (isWhole ? sums : sums / rows) * std::max<int64_t>(bytesOf(node->type), 2) / 4;
          if (held + registers <= most && early.insert(node))
            held += registers;
        });
    return llvm::to_vector(early);
  }

  /// `scope` is that of the sums.
  void finishTile(Value sums, Scope scope, const SizeExpr &team) {
    if (!isSplit())
      sums = unit_.finish(sums);
    if (schedule_.splitK > 1)
      return schedule_.cluster > 1 ? finishInCluster(sums) : finishSplit(sums);
    if (goesThroughShared())
      return finishThroughShared(sums);
    finish(scope, sums, team);
  }

  /// A thread that finds a split sum that is not finite does its sums again, with plain FMA.
  Value repaired(const Scope &scope, Value sums) {
    Value zeros = b_.zeros(scope.layout(), sumType_);
    Value nanUnlessFinite =
        b_.choose(scope.allEdges(), arith::MulFOp::create(b_, sums, zeros), zeros);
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

  /// For at most `count` rows that start at row `first` of the tile.
  Scope scopeOf(const Layout &layout, const SizeExpr &first, const SizeExpr &count) {
    Scope scope(b_, layout);
    scope.guard(count - 1 - tileIndex(layout, 0)).fix(problem_.batch, batch_);
    return scope.span(problem_.m, firstRow_ + first, 0, rows_ * cluster_)
        .span(problem_.n, firstColumn_, 1);
  }

  void finish(Scope &scope, Value sums, const SizeExpr &team) {
    scope.setTotal(0, 0, isSplit() ? repaired(scope, sums) : sums);
    if (boxStore_)
      return boxStore_->emit(scope.evaluate(problem_.stores.front().value), team, batch_, firstRow_,
                             firstColumn_);
    for (const Store &store : problem_.stores)
      scope.emit(store);
  }

  int64_t sumsPitch() const { return columns_ + (b_.chip.backend == Backend::Amd ? 4 : 8); }

  /// How many rows of sums fit into `room` bytes.
  int64_t sumsHeight(int64_t room) const {
    int64_t height = rows_;
    while (height % 32 == 0 && height * sumsPitch() * bytesOf(sumType_) > room)
      height /= 2;
    return height;
  }

  /// A matrix unit leaves each thread short runs of different rows, which make poor accesses to
  /// global memory. They go through shared memory, a band of rows at a time.
  void finishThroughShared(Value sums) {
    // LDS is scarce, and more of it for the epilogue would mean fewer blocks at once.
    int64_t used = b_.reuseShared(), pitch = sumsPitch();
    int64_t height = sumsHeight(b_.chip.backend == Backend::Amd ? used : b_.chip.sharedBytes);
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
      Scope scope = scopeOf(layout, first + step * rows, height - step * rows);
      finish(scope, readSums(layout, step * rows + tileIndex(layout, 0)), 0);
    });
  }

  /// Each block leaves its sums in its shared memory, and adds up some rows of all, in their order.
  void finishInCluster(Value sums) {
    int64_t split = schedule_.splitK, pitch = sumsPitch();
    int64_t used =
        std::clamp<int64_t>(b_.extentOf(problem_.m).asConstant().value_or(rows_), 1, rows_);
    int64_t height = divideUp(used, split);
    b_.reuseShared();
    Value buffer = b_.shared(sumType_, rows_ * pitch);
    b_.sync(tile::SyncKind::Barrier);
    b_.store(sums, buffer, tileIndex(unit_.sums(), 0) * pitch + tileIndex(unit_.sums(), 1));
    b_.sync(tile::SyncKind::ClusterExchange, split);
    finishByRows(part_ * height, height, [&](const Layout &layout, const SizeExpr &row) {
      Value total;
      for (int64_t part = 0; part < split; ++part) {
        Value own =
            b_.load(layout, tile::PeerOp::create(b_, buffer.getType(), buffer, part),
                    (part_ * height + row) * pitch + tileIndex(layout, 1), {height - 1 - row});
        total = total ? b_.add(total, own) : own;
      }
      // No block may end while a load from its memory is under way, even one that nothing uses.
      b_.sync(tile::SyncKind::ClusterExchange, split);
      return total;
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
  std::array<const SharedTile *, 2> operands_{};
  std::optional<BoxStore> boxStore_;
  int64_t cluster_ = 1;
  SizeExpr batches_, tilesM_, tilesN_, tileCount_, firstTile_, rank_, rounds_, steps_;
  SizeExpr tile_, part_, batch_, firstRow_, firstColumn_;
};

} // namespace

void emitGpuContraction(KernelBuilder &builder) { GpuContraction(builder).emit(); }

} // namespace hotshape
