#include "passes/kernel/Stager.h"

using namespace mlir;

namespace hotshape {
namespace {

using tile::SignalKind;
using tile::SyncKind;
using Policy = Stager::Policy;

constexpr int64_t kLeastAsyncBytes = 4, kBoxAlignment = 16, kLongestBox = 256;
constexpr size_t kMostBoxAxes = 5;

bool isDepthMajor(const Problem &problem, const Node *node, const Axis &rows, const Axis &depth) {
  bool alongRows = false, alongDepth = false;
  problem.walk(node, [&](const Node *part) {
    if (part->kind != Node::Kind::Load)
      return;
    alongRows |= Problem::isContiguous(part->offset, rows);
    alongDepth |= Problem::isContiguous(part->offset, depth);
  });
  return alongDepth || !alongRows;
}

SizeList firstThreadOnly() { return {-SizeExpr::symbol(tile::kThread)}; }

} // namespace

Stager::Stager(KernelBuilder &b, const MatrixUnit &unit, const Node *node, const Axis &rows,
               const Axis &depth, int64_t tileRows, int64_t tileDepth, int64_t slots)
    : b_(b), node_(node), rows_(rows), depth_(depth),
      sourceIsDepthMajor_(isDepthMajor(b.problem, node, rows, depth)),
      parts_(unit.input() == node->type ? 1 : kSplitParts),
      shared_(unit.allocate(tileRows, tileDepth, slots * parts_, sourceIsDepthMajor_)) {
  int64_t length = sourceIsDepthMajor_ ? tileDepth : tileRows;
  int64_t other = sourceIsDepthMajor_ ? tileRows : tileDepth;
  int64_t most = std::min<int64_t>(b.schedule.vector, b.chip.vectorBytes / bytesOf(unit.input()));
  most = std::min(most, std::max<int64_t>(length * other / unit.threads(), 1));
  int64_t width = std::gcd(alignedWidth(b, node, sourceIsDepthMajor_ ? depth : rows, most), length);
  layout_ = copyLayout(sourceIsDepthMajor_ ? 1 : 0, length, other, width, unit.threads());

  bool isPlain = node->kind == Node::Kind::Load && node->type == shared_.type &&
                 depth.appearsIn(node->offset) && shared_.depthMajor == sourceIsDepthMajor_ &&
                 llvm::none_of(b.problem.gathers, [&](const auto &gather) {
                   return node->offset.dependsOn(gather.first);
                 });
  if (!isPlain || b.chip.backend != Backend::Nvidia)
    return;
  if (unit.isAsynchronous() && (box_ = findBox()))
    policy_ = Policy::TensorCopy;
  else if (width * bytesOf(node->type) >= kLeastAsyncBytes && shared_.pitch % width == 0 &&
           layout_.vectorWidth() == width &&
           layout_.extent(0) * layout_.extent(1) == length * other)
    policy_ = Policy::AsyncCopy;
}

MatrixUnit::Source Stager::sourceOf(const Problem &problem, const Node *node, const Axis &rows,
                                    const Axis &depth) {
  return isDepthMajor(problem, node, rows, depth) ? MatrixUnit::Source::DepthMajor
                                                  : MatrixUnit::Source::RowMajor;
}

std::optional<Stager::Box> Stager::findBox() const {
  const Axis &inner = sourceIsDepthMajor_ ? depth_ : rows_,
             &outer = sourceIsDepthMajor_ ? rows_ : depth_;
  if (!node_->guards.empty() || !b_.indexType().isInteger(32) ||
      (sourceIsDepthMajor_ ? shared_.rows : shared_.depth) > kLongestBox)
    return std::nullopt;
  int64_t alignment = kBoxAlignment / bytesOf(node_->type);
  SizeExpr offset = b_.known(node_->offset);
  Box box{offset};
  // Takes the loops of `axis` out of the base, if they step through memory like one loop.
  auto takeStride = [&](const Axis &axis) -> std::optional<SizeExpr> {
    if (axis.loops.empty())
      return std::nullopt;
    SizeExpr rest = box.base, position = 0;
    for (const Loop &loop : axis.loops) {
      rest = rest.substitute(loop.name, 0);
      position = position * b_.known(loop.extent) + SizeExpr::symbol(loop.name);
    }
    SizeExpr stride = floorDiv(box.base - rest, position);
    if (rest + stride * position != box.base || !provablyNonNegative(stride) ||
        !llvm::all_of(stride.symbols(), isSizeSymbol))
      return std::nullopt;
    box.base = rest;
    box.sizes.push_back(max(b_.extentOf(axis), 1));
    return stride;
  };
  if (takeStride(inner) != 1)
    return std::nullopt;
  SmallVector<Axis> others = {outer};
  for (const Loop &loop : b_.problem.batch.loops)
    if (offset.dependsOn(loop.name)) {
      others.push_back({{loop}});
      box.batchIndices.push_back(loop.index());
    }
  for (const Axis &axis : others) {
    std::optional<SizeExpr> stride = takeStride(axis);
    if (!stride || stride == 0 || stride->knownDivisor() % alignment != 0)
      return std::nullopt;
    box.strides.push_back(*stride);
  }
  if (box.base.knownDivisor() % alignment != 0 || box.sizes.size() > kMostBoxAxes)
    return std::nullopt;
  return box;
}

Scope Stager::scopeAt(const Place &place) {
  Scope scope(b_, layout_);
  scope.fix(b_.problem.batch, place.batch).guard(place.guard);
  scope.guard(shared_.rows - 1 - tileIndex(layout_, 0))
      .guard(shared_.depth - 1 - tileIndex(layout_, 1));
  return scope.span(rows_, place.row, 0, shared_.rows).span(depth_, place.k, 1, shared_.depth);
}

Value Stager::fetch(const Place &place) {
  return policy_ == Policy::Registers ? scopeAt(place).evaluateWithin(node_, depth_) : nullptr;
}

bool Stager::startsEarly() const {
  return policy_ != Policy::Registers && b_.problem.buffers[node_->buffer].isWeight;
}

void Stager::putParts(Value tile, const SizeExpr &slot) {
  SizeExpr row = tileIndex(layout_, 0), k = tileIndex(layout_, 1);
  for (int64_t part = 0; part < parts_; ++part) {
    Value narrow = b_.convert(tile, shared_.type);
    if (parts_ > 1) {
      Value taken = b_.convert(narrow, node_->type);
      if (part + 1 < parts_) {
        tile = arith::SubFOp::create(b_, tile, taken);
      } else {
        // What the parts cannot hold, such as a tiny value, spoils the sums: they are done again.
        Value isExact = arith::CmpFOp::create(b_, arith::CmpFPredicate::OEQ, tile, taken);
        Value nan = b_.splat(layout_, b_.getFloatAttr(node_->type, NAN));
        narrow = b_.convert(arith::SelectOp::create(b_, isExact, tile, nan), shared_.type);
      }
    }
    b_.store(narrow, shared_.buffer, shared_.offset(slot * parts_ + part, row, k),
             {shared_.rows - 1 - row, shared_.depth - 1 - k});
  }
}

void Stager::put(const Place &place, const SizeExpr &slot, Value fetched) {
  SizeExpr row = tileIndex(layout_, 0), k = tileIndex(layout_, 1);
  if (policy_ == Policy::Registers)
    putParts(fetched, slot);
  if (policy_ != Policy::AsyncCopy)
    return;
  Scope scope = scopeAt(place);
  KernelBuilder::Expressions all(b_);
  hs::SizeAttr from = all.size(scope.locate(node_->offset)),
               to = all.size(shared_.offset(slot, row, k));
  hs::SizeListAttr guards = all.guards(scope.guardsOf(node_));
  tile::StageOp::create(b_, b_.buffer(node_->buffer), shared_.buffer, from, guards, to,
                        tile::LayoutAttr::get(b_.getContext(), layout_.str()), all.names(),
                        all.values());
}

void Stager::orderBoxes(const Place &place, const SizeExpr &slot, Value signals) {
  Scope scope = Scope(b_, layout_).fix(b_.problem.batch, place.batch);
  bool depthMajor = shared_.depthMajor;
  SmallVector<int> lengths(box_->sizes.size(), 1);
  lengths[0] = static_cast<int>(shared_.panel);
  lengths[1] = static_cast<int>(depthMajor ? shared_.rows : shared_.depth);
  for (int64_t start = 0; start < (depthMajor ? shared_.depth : shared_.rows);
       start += shared_.panel) {
    SizeList corner = {(depthMajor ? place.k : place.row) + start,
                       depthMajor ? place.row : place.k};
    for (const SizeExpr &index : box_->batchIndices)
      corner.push_back(scope.locate(index));
    KernelBuilder::Expressions all(b_);
    hs::SizeListAttr at = all.list(corner);
    hs::SizeAttr to =
        all.size(shared_.offset(slot, depthMajor ? 0 : start, depthMajor ? start : 0));
    hs::SizeAttr signal = all.size(slot);
    tile::StageBoxOp::create(b_, b_.buffer(node_->buffer), shared_.buffer, signals,
                             all.size(box_->base), all.list(box_->sizes), all.list(box_->strides),
                             b_.getDenseI32ArrayAttr(lengths), at, to, signal, all.names(),
                             all.values());
  }
}

StagingRing::StagingRing(KernelBuilder &b, const MatrixUnit &unit, SmallVector<Stager *> operands,
                         int64_t slots, PlaceOf placeOf)
    : b_(b), unit_(unit), operands_(std::move(operands)), slots_(slots),
      placeOf_(std::move(placeOf)) {
  if (!uses(Policy::TensorCopy))
    return;
  signals_ = b.shared(b.getI64Type(), slots);
  b.when(firstThreadOnly(), [&] {
    for (int64_t slot = 0; slot < slots; ++slot)
      signal(SignalKind::Init, slot, 1);
    b.sync(SyncKind::Publish);
  });
}

bool StagingRing::uses(Policy policy) const {
  return llvm::any_of(operands_,
                      [&](const Stager *operand) { return operand->policy() == policy; });
}

void StagingRing::signal(SignalKind kind, const SizeExpr &slot, const SizeExpr &amount) {
  KernelBuilder::Expressions all(b_);
  hs::SizeAttr at = all.size(slot), value = all.size(amount);
  tile::SignalOp::create(b_, tile::SignalKindAttr::get(b_.getContext(), kind), signals_, at, value,
                         all.names(), all.values());
}

Stager::Place StagingRing::placeAt(size_t operand, const SizeExpr &step) const {
  Stager::Place place = placeOf_(operand, step);
  place.guard = steps_ - 1 - step;
  return place;
}

Tiles StagingRing::fetch(const SizeExpr &step) {
  Tiles fetched;
  for (auto [number, operand] : llvm::enumerate(operands_))
    fetched.push_back(operand->fetch(placeAt(number, step)));
  return fetched;
}

void StagingRing::put(const SizeExpr &step, const Tiles &fetched, Which which) {
  SizeExpr slot = b_.let(mod(step, slots_), "slot", slots_);
  auto isDue = [&](const Stager *operand) {
    return which == Which::All || operand->startsEarly() == (which == Which::Early);
  };
  if (signals_)
    b_.when({firstThreadOnly()[0], steps_ - 1 - step}, [&] {
      int64_t bytes = 0;
      for (const Stager *operand : operands_)
        bytes += operand->policy() == Policy::TensorCopy ? operand->bytes() : 0;
      if (which != Which::Late)
        signal(SignalKind::Expect, slot, bytes);
      for (auto [number, operand] : llvm::enumerate(operands_))
        if (operand->policy() == Policy::TensorCopy && isDue(operand))
          operand->orderBoxes(placeAt(number, step), slot, signals_);
    });
  for (auto [number, operand] : llvm::enumerate(operands_))
    if (isDue(operand))
      operand->put(placeAt(number, step), slot, fetched.empty() ? nullptr : fetched[number]);
  if (uses(Policy::AsyncCopy) && which != Which::Early)
    b_.sync(SyncKind::CommitCopies);
}

void StagingRing::meet(int64_t pending) {
  if (uses(Policy::AsyncCopy))
    b_.sync(SyncKind::WaitCopies, pending);
  if (unit_.isAsynchronous() && (uses(Policy::AsyncCopy) || uses(Policy::Registers)))
    b_.sync(SyncKind::Publish);
  b_.sync(SyncKind::Barrier);
}

void StagingRing::start(const SizeExpr &steps, Overlap overlap, bool awaitsKernel) {
  steps_ = steps;
  overlap_ = overlap;
  refills_ = !provablyAtMost(steps, slots_);
  // A slot that products still read cannot be refilled.
  bool keepsOne = overlap == Overlap::Refill || (overlap == Overlap::NextProducts && slots_ > 2);
  ahead_ = refills_ ? slots_ - (keepsOne ? 1 : 0) : steps.asConstant().value_or(slots_);
  b_.require(!refills_ || ahead_ > 0, "a split product needs two stages");
  bool hasEarly = awaitsKernel && b_.chip.overlapsLaunches &&
                  llvm::any_of(operands_, std::mem_fn(&Stager::startsEarly));
  if (hasEarly)
    b_.loop(ahead_, "step", [&](const SizeExpr &step) { put(step, {}, Which::Early); });
  if (awaitsKernel)
    b_.waitForPreviousKernel();
  b_.loop(ahead_, "step", [&](const SizeExpr &step) {
    put(step, fetch(step), hasEarly ? Which::Late : Which::All);
  });
}

Tiles StagingRing::run(ValueRange initial, Consumer consume, Completer complete) {
  meet(refills_ ? ahead_ - 1 : 0);
  Tiles results = b_.loop(steps_, "step", initial, [&](const SizeExpr &step, ValueRange values) {
    // The loads for a later step are under way while this one is multiplied.
    Tiles fetched = refills_ ? fetch(step + ahead_) : Tiles();
    SizeExpr slot = b_.let(mod(step, slots_), "slot", slots_);
    if (signals_)
      signal(SignalKind::Wait, slot, mod(floorDiv(step, slots_), 2));
    // AMD's scheduler would save registers by moving those loads down to their use.
    bool keepsOrder = refills_ && b_.chip.backend == Backend::Amd;
    if (keepsOrder)
      b_.sync(SyncKind::KeepOrder);
    Tiles next = consume(step, slot, values);
    if (keepsOrder)
      b_.sync(SyncKind::KeepOrder);
    if (overlap_ == Overlap::Refill) {
      if (refills_)
        put(step + ahead_, fetched);
      next = complete(next, values);
      meet(0);
    } else if (refills_) {
      if (overlap_ == Overlap::NextProducts)
        b_.sync(SyncKind::WaitProducts, slots_ - ahead_);
      meet(std::max<int64_t>(ahead_ - 2, 0));
      put(step + ahead_, fetched);
      if (ahead_ == 1)
        meet(0);
    }
    return next;
  });
  if (refills_ && uses(Policy::AsyncCopy)) // The last copies write zeros, but they do write.
    b_.sync(SyncKind::WaitCopies, 0);
  return results;
}

} // namespace hotshape
