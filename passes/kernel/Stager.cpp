#include "passes/kernel/Stager.h"

using namespace mlir;

namespace hotshape {
namespace {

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

/// An f32 tile as bf16 tiles that add up to it, the largest first. Integer operations do this at
/// several times the rate of conversions. A value that the parts cannot hold, such as a tiny one,
/// gives a NaN, so that the sums it enters are done again.
SmallVector<Value, kSplitParts> splitIntoParts(KernelBuilder &b, Value tile) {
  Layout layout = tile::layoutOf(tile.getType());
  auto word = [&](uint32_t value) {
    return b.splat(layout, b.getI32IntegerAttr(static_cast<int32_t>(value)));
  };
  auto as = [&](Type type, Value value) -> Value {
    return arith::BitcastOp::create(b, tile::getTileType(layout, type), value);
  };
  constexpr uint32_t kHalfUnit = 0x8000, kHighHalf = 0xFFFF0000, kNan = 0x7FFFFFFF;
  SmallVector<Value, kSplitParts> parts;
  for (int64_t part = 0; part < kSplitParts; ++part) {
    Value bits = as(b.getI32Type(), tile);
    if (part == 0) // Rounding the first part leaves the products that are dropped without a bias.
      bits = b.add(bits, word(kHalfUnit));
    if (part + 1 < kSplitParts) {
      Value taken = arith::AndIOp::create(b, bits, word(kHighHalf));
      tile = arith::SubFOp::create(b, tile, as(b.getF32Type(), taken));
    } else {
      Value isExact = arith::CmpIOp::create(
          b, arith::CmpIPredicate::eq, arith::AndIOp::create(b, bits, word(~kHighHalf)), word(0));
      bits = arith::SelectOp::create(b, isExact, bits, word(kNan));
    }
    parts.push_back(
        as(b.getBF16Type(), arith::TruncIOp::create(b, tile::getTileType(layout, b.getI16Type()),
                                                    arith::ShRUIOp::create(b, bits, word(16)))));
  }
  return parts;
}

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
  int64_t threads = b.schedule.producers > 0 ? b.schedule.producers : unit.threads();
  most = std::min(most, std::max<int64_t>(length * other / threads, 1));
  int64_t width = std::gcd(alignedWidth(b, node, sourceIsDepthMajor_ ? depth : rows, most), length);
  layout_ = copyLayout(sourceIsDepthMajor_ ? 1 : 0, length, other, width, threads);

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

/// Filling rows past the edge takes the copy engine longer than copying them, and no result that is
/// stored depends on them.
int64_t Stager::boxRows() const {
  int64_t rows = b_.extentOf(rows_).asConstant().value_or(shared_.rows);
  return shared_.depthMajor ? std::clamp<int64_t>(rows, 1, shared_.rows) : shared_.rows;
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

void Stager::put(const Place &place, const SizeExpr &slot, Value fetched) {
  SizeExpr row = tileIndex(layout_, 0), k = tileIndex(layout_, 1);
  if (policy_ == Policy::Registers) {
    SmallVector<Value, kSplitParts> parts = {fetched};
    if (parts_ > 1)
      parts = splitIntoParts(b_, fetched);
    for (auto [number, part] : llvm::enumerate(parts))
      b_.store(b_.convert(part, shared_.type), shared_.buffer,
               shared_.offset(slot * parts_ + static_cast<int64_t>(number), row, k),
               {shared_.rows - 1 - row, shared_.depth - 1 - k});
  }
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
  lengths[1] = static_cast<int>(depthMajor ? boxRows() : shared_.depth);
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

} // namespace hotshape
