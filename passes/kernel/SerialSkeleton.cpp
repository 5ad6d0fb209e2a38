// A serial body over a parallel domain: each worker walks along one line of its tensors, and writes
// only elements that no other touches. A worker is a GPU thread, or a lane of a CPU's vector.
#include "hotshape/error.h"
#include "passes/kernel/Skeletons.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;

namespace hotshape {
namespace {

constexpr int64_t kGpuThreads = 64, kCpuLanes = 16;

/// The line of one worker, through each operand and the result.
class Line {
public:
  /// `parts` workers share each line. `steps` is roughly how long each takes. Lanes cannot branch.
  Line(KernelBuilder &b, Operation *op, int64_t axis, const SizeExpr &parts, const SizeExpr &steps,
       bool branches)
      : b_(b), axis_(axis) {
    SizeList shape = plan::getShape(op->getResult(0));
    stride_ = b.known(product(ArrayRef(shape).drop_front(axis + 1)));
    outerCount_ = b.known(product(ArrayRef(shape).take_front(axis)));
    bool isGpu = b.chip.isGpu();
    lanes_ = isGpu || branches ? 1 : std::gcd(stride_.knownDivisor(), kCpuLanes);
    layout_ = Layout().registers(lanes_, 0);
    parts_ = parts;
    count_ = outerCount_ * parts * floorDiv(stride_, lanes_);
    int64_t threads = isGpu ? kGpuThreads : 1;
    number_ = b.launch(ceilDiv(count_, threads), threads, count_ * (steps + 4) * 4) * threads +
              SizeExpr::index(tile::kThread, threads);
    b.waitForPreviousKernel();
  }

  /// Runs `body` in the workers that have a line, and gives it the number of their part.
  void run(function_ref<void(const SizeExpr &part)> body) {
    b_.when(b_.chip.isGpu() ? SizeList{count_ - 1 - number_} : SizeList{}, [&] {
      SizeExpr rest = b_.let(number_, "worker");
      inner_ =
          b_.takeDigit(rest, floorDiv(stride_, lanes_), "inner") * lanes_ + tileIndex(layout_, 0);
      SizeExpr part = b_.takeDigit(rest, parts_, "part");
      outer_ = b_.let(rest, "outer", outerCount_);
      body(part);
    });
  }

  const Layout &layout() const { return layout_; }

  Value number(const SizeExpr &value) {
    return b_.index(value, tile::getTileType(layout_, b_.getI64Type()));
  }
  SizeExpr symbolFor(Value tile) { return b_.name(tile, "value", std::nullopt); }

  /// How many of the first `length` elements pass a test that only a prefix of them passes.
  /// `length` has at most `digits` binary digits.
  SizeExpr
  countPassing(const SizeExpr &length, const SizeExpr &digits,
               function_ref<Value(const SizeExpr &position, const SizeList &guards)> passes) {
    Value one = number(1);
    Tiles count = b_.loop(digits, "digit", number(0), [&](const SizeExpr &step, ValueRange found) {
      Value more = b_.add(found[0], arith::ShLIOp::create(b_, one, number(digits - 1 - step)));
      // Clamped, so that it fits the kernel's indices.
      SizeExpr tried = symbolFor(arith::MinUIOp::create(b_, more, number(length + 1)));
      SizeList exists = {length - tried};
      return Tiles{b_.choose(exists,
                             arith::SelectOp::create(b_, passes(tried - 1, exists), more, found[0]),
                             found[0])};
    });
    return symbolFor(count[0]);
  }

  Value load(Value tensor, const SizeExpr &position, const SizeList &guards = {}) {
    return b_.load(layout_, bufferOf(tensor), offset(tensor, position), guards);
  }

  void store(Value tile, Value result, const SizeExpr &position, const SizeList &guards = {}) {
    b_.store(tile, bufferOf(result), offset(result, position), guards);
  }

private:
  Value bufferOf(Value tensor) const {
    auto argument = dyn_cast<BlockArgument>(tensor);
    return b_.buffer(
        static_cast<int>(argument ? argument.getArgNumber() : b_.problem.buffers.size() - 1));
  }

  SizeExpr offset(Value tensor, const SizeExpr &position) const {
    return (outer_ * b_.known(plan::getShape(tensor)[axis_]) + position) * stride_ + inner_;
  }

  KernelBuilder &b_;
  int64_t axis_, lanes_;
  Layout layout_;
  SizeExpr stride_, outerCount_, parts_, count_, number_, outer_, inner_;
};

template <typename Op>
SizeExpr lengthOf(const KernelBuilder &b, Op op, Value tensor) {
  return b.known(plan::getShape(tensor)[op.getAxis()]);
}

Value identityOf(KernelBuilder &b, const Line &line, arith::AtomicRMWKind kind, Value tensor) {
  return b.splat(line.layout(),
                 arith::getIdentityValueAttr(kind, getElementTypeOrSelf(tensor), b, b.getLoc()));
}

void emit(KernelBuilder &b, plan::ScanOp op) {
  SizeExpr length = lengthOf(b, op, op.getInput()), chunk = op.getSeeds() ? op.getChunk() : length;
  Line line(b, op, op.getAxis(), op.getSeeds() ? ceilDiv(length, chunk) : 1, chunk,
            /*branches=*/false);
  line.run([&](const SizeExpr &part) {
    Value start = identityOf(b, line, op.getKind(), op);
    if (SizeList isLater = {part - 1}; op.getSeeds())
      start = b.choose(isLater, line.load(op.getSeeds(), part - 1, isLater), start);
    SizeExpr first = part * chunk;
    b.loop(min(chunk, length - first), "step", start, [&](const SizeExpr &step, ValueRange before) {
      SizeExpr position = op.getReverse() ? length - 1 - first - step : first + step;
      Value total = arith::getReductionOp(op.getKind(), b, b.getLoc(), before[0],
                                          line.load(op.getInput(), position));
      line.store(op.getExclusive() ? before[0] : total, op, position);
      return Tiles{total};
    });
  });
}

void emit(KernelBuilder &b, plan::ChunkTotalsOp op) {
  SizeExpr length = lengthOf(b, op, op.getInput());
  Line line(b, op, op.getAxis(), lengthOf(b, op, op), op.getChunk(), /*branches=*/false);
  line.run([&](const SizeExpr &part) {
    Value start = identityOf(b, line, op.getKind(), op);
    Tiles total =
        b.loop(op.getChunk(), "step", start, [&](const SizeExpr &step, ValueRange before) {
          SizeExpr taken = part * op.getChunk() + step;
          Value next = line.load(op.getInput(), op.getReverse() ? length - 1 - taken : taken);
          return Tiles{arith::getReductionOp(op.getKind(), b, b.getLoc(), before[0], next)};
        });
    line.store(total[0], op, part);
  });
}

/// At least the number of its binary digits, which a size that is not constant gives in steps.
SizeExpr boundDigits(const SizeExpr &size) {
  if (std::optional<int64_t> fixed = size.asConstant())
    return llvm::bit_width<uint64_t>(*fixed);
  auto reaches = [&](int digits) { return min(floorDiv(size, int64_t{1} << digits), 1); };
  return 6 + 6 * reaches(6) + 6 * reaches(12) + 6 * reaches(18) + 24 * reaches(24);
}

/// A worker for each element, which looks up its updates.
void emitSortedScatter(KernelBuilder &b, plan::ScatterOp op) {
  SizeExpr updates = lengthOf(b, op, op.getUpdates());
  Line line(b, op, op.getAxis(), lengthOf(b, op, op), 64, /*branches=*/true);
  line.run([&](const SizeExpr &place) {
    auto countTargets = [&](arith::CmpIPredicate test) {
      return line.countPassing(
          updates, boundDigits(updates), [&](const SizeExpr &at, const SizeList &guards) -> Value {
            return arith::CmpIOp::create(b, test, line.load(op.getTargets(), at, guards),
                                         line.number(place));
          });
    };
    SizeExpr first = countTargets(arith::CmpIPredicate::slt);
    SizeExpr end = countTargets(arith::CmpIPredicate::sle);
    Value value = line.load(op.getInput(), place);
    if (SizeList hasAny = {end - first - 1}; op.getKind() == arith::AtomicRMWKind::assign)
      value = b.choose(hasAny, line.load(op.getUpdates(), end - 1, hasAny), value);
    else
      value = b.loop(end - first, "update", value, [&](const SizeExpr &step, ValueRange before) {
                 return Tiles{arith::getReductionOp(op.getKind(), b, b.getLoc(), before[0],
                                                    line.load(op.getUpdates(), first + step))};
               }).front();
    line.store(value, op, place);
  });
}

/// Each worker copies a part of the line, and then applies the updates that fall into it. A part is
/// about as long as the list of updates, which keeps the work linear and needs no barrier.
void emit(KernelBuilder &b, plan::ScatterOp op) {
  if (op.getSorted())
    return emitSortedScatter(b, op);
  constexpr int64_t kShortestPart = 16;
  SizeExpr length = lengthOf(b, op, op.getInput()), updates = lengthOf(b, op, op.getUpdates());
  SizeExpr share = updates + kShortestPart;
  Line line(b, op, op.getAxis(), ceilDiv(length, share), 3 * share, /*branches=*/false);
  line.run([&](const SizeExpr &part) {
    SizeExpr first = b.let(part * share, "first");
    b.loop(min(share, length - first), "copy", [&](const SizeExpr &step) {
      line.store(line.load(op.getInput(), first + step), op, first + step);
    });
    b.loop(updates, "update", [&](const SizeExpr &step) {
      SizeExpr target = b.name(line.load(op.getTargets(), step), "target", std::nullopt);
      SizeList isOwn = {target - first, first + share - 1 - target};
      Value value = line.load(op.getUpdates(), step);
      if (op.getKind() != arith::AtomicRMWKind::assign)
        value =
            arith::getReductionOp(op.getKind(), b, b.getLoc(), line.load(op, target, isOwn), value);
      line.store(value, op, target, isOwn);
    });
  });
}

struct Entry {
  Value position, key;
};

Value beats(KernelBuilder &b, const Entry &one, const Entry &other) {
  using Test = arith::CmpIPredicate;
  Value isEarlier = arith::CmpIOp::create(b, Test::slt, one.position, other.position);
  Value isGreater = arith::CmpIOp::create(b, Test::sgt, one.key, other.key);
  return arith::SelectOp::create(b, arith::CmpIOp::create(b, Test::eq, one.key, other.key),
                                 isEarlier, isGreater);
}

/// A worker for each entry of the runs. Its place in the merged run is the number that beat it.
void emit(KernelBuilder &b, plan::MergeOp op) {
  SizeExpr length = lengthOf(b, op, op.getKeys()), count = b.known(plan::getSize(op.getCount()));
  int64_t width = op.getWidth(), ways = op.getWays();
  SizeExpr slots = op.getRuns() ? lengthOf(b, op, op.getRuns()) : length;
  SizeExpr perRun = op.getRuns() ? min(count, width) : 1;
  Line line(b, op, op.getAxis(), slots, 256, /*branches=*/true);
  auto entryAt = [&](const SizeExpr &slot, const SizeList &guards) -> Entry {
    if (!op.getRuns())
      return {line.number(slot), line.load(op.getKeys(), slot, guards)};
    Value position = line.load(op.getRuns(), slot, guards);
    return {position, line.load(op.getKeys(), line.symbolFor(position), guards)};
  };
  line.run([&](const SizeExpr &slot) {
    Entry own = entryAt(slot, {});
    SizeExpr group = ways == 0 ? 0 : b.let(floorDiv(floorDiv(slot, perRun), ways), "group");
    SizeExpr left = ceilDiv(length, width) - group * ways;
    Tiles place = b.loop(ways == 0 ? left : min(left, ways), "run", line.number(0),
                         [&](const SizeExpr &step, ValueRange before) {
                           SizeExpr run = group * ways + step;
                           SizeExpr ahead = line.countPassing(
                               b.let(min(perRun, length - run * width), "entries"),
                               boundDigits(perRun.asConstant().value_or(width)),
                               [&](const SizeExpr &at, const SizeList &guards) {
                                 return beats(b, entryAt(run * perRun + at, guards), own);
                               });
                           return Tiles{b.add(before[0], line.number(ahead))};
                         });
    SizeExpr rank = line.symbolFor(place[0]);
    line.store(own.position, op, group * min(count, width * ways) + rank, {count - 1 - rank});
  });
}

/// Keeps the best positions so far in the result, as a heap with the worst of them at its root.
/// Most keys lose to the root at once. Taking the heap apart leaves it sorted.
class TopK {
public:
  TopK(KernelBuilder &b, plan::TopKOp op)
      : b_(b), op_(op), length_(lengthOf(b, op, op.getKeys())), count_(lengthOf(b, op, op)),
        line_(b, op, op.getAxis(), 1, length_ + 64 * count_, /*branches=*/true) {}

  void emit() {
    line_.run([&](const SizeExpr &) {
      b_.when(SizeList{count_ - 1}, [&] {
        depth_ = measureDepth();
        b_.loop(count_, "fill", [&](const SizeExpr &step) {
          SizeExpr slot = count_ - 1 - step;
          siftDown(entryFor(number(slot)), number(slot), count_);
        });
        b_.loop(length_ - count_, "offer", [&](const SizeExpr &step) {
          Entry offered = entryFor(number(count_ + step));
          Value enters = arith::ExtUIOp::create(b_, offered.position.getType(),
                                                beats(b_, offered, entryAt(0)));
          b_.when(SizeList{symbolFor(enters) - 1}, [&] { siftDown(offered, number(0), count_); });
        });
        b_.loop(count_ - 1, "take", [&](const SizeExpr &step) {
          SizeExpr size = count_ - 1 - step;
          Entry last = entryAt(size);
          line_.store(line_.load(op_, 0), op_, size);
          siftDown(last, number(0), size);
        });
      });
    });
  }

private:
  Value number(const SizeExpr &value) { return line_.number(value); }
  SizeExpr symbolFor(Value tile) { return line_.symbolFor(tile); }

  Entry entryFor(Value position) {
    return {position, line_.load(op_.getKeys(), symbolFor(position))};
  }
  Entry entryAt(const SizeExpr &slot, const SizeList &guards = {}) {
    return entryFor(line_.load(op_, slot, guards));
  }

  Value select(Value condition, Value yes, Value no) {
    return arith::SelectOp::create(b_, condition, yes, no);
  }

  /// The number of levels in the heap: of binary digits in its size.
  SizeExpr measureDepth() {
    if (std::optional<int64_t> count = count_.asConstant())
      return llvm::bit_width<uint64_t>(*count);
    Tiles state =
        b_.loop(63, "digit", {number(count_), number(0)}, [&](const SizeExpr &, ValueRange x) {
          Value one = number(1);
          return Tiles{arith::ShRUIOp::create(b_, x[0], one),
                       b_.add(x[1], arith::MinUIOp::create(b_, x[0], one))};
        });
    return symbolFor(state[1]);
  }

  /// Puts `entry` into the hole at `slot`, or further down, in a heap of `size`. Once it has found
  /// its place, the remaining steps write it there again.
  void siftDown(const Entry &entry, Value slot, const SizeExpr &size) {
    b_.loop(depth_, "level", slot, [&](const SizeExpr &, ValueRange hole) {
      SizeExpr at = symbolFor(hole[0]), child = 2 * at + 1;
      SizeList hasLeft = {size - 1 - child}, hasRight = {size - 2 - child};
      Entry left = entryAt(child, hasLeft), right = entryAt(child + 1, hasRight);
      Value no = b_.zeros(line_.layout(), b_.getI1Type());
      Value goesRight = b_.choose(hasRight, beats(b_, left, right), no);
      Entry worse{select(goesRight, right.position, left.position),
                  select(goesRight, right.key, left.key)};
      Value sinks = b_.choose(hasLeft, beats(b_, entry, worse), no);
      line_.store(select(sinks, worse.position, entry.position), op_, at);
      return Tiles{select(sinks, select(goesRight, number(child + 1), number(child)), hole[0])};
    });
  }

  KernelBuilder &b_;
  plan::TopKOp op_;
  SizeExpr length_, count_, depth_;
  Line line_;
};

} // namespace

void emitSerial(KernelBuilder &b) {
  Operation *op = b.problem.serial;
  if (op->getBlock()->getTerminator()->getNumOperands() != 1 ||
      llvm::any_of(op->getOperands(), [](Value operand) {
        return isa<RankedTensorType>(operand.getType()) && !isa<BlockArgument>(operand);
      }))
    throw Error(hs::describe(op) + " must be the whole of its kernel");
  TypeSwitch<Operation *>(op)
      .Case<plan::ScanOp, plan::ChunkTotalsOp, plan::MergeOp, plan::ScatterOp>(
          [&](auto typed) { emit(b, typed); })
      .Case([&](plan::TopKOp typed) { TopK(b, typed).emit(); });
}

} // namespace hotshape
