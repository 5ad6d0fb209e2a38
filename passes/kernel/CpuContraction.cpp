// A contraction on the CPU. A block keeps a slab of B in the second-level cache and runs strips of
// A past it. Each strip times each panel of the slab is one register tile.
#include "core/Numbers.h"
#include "passes/kernel/Skeletons.h"

using namespace mlir;

namespace hotshape {
namespace {

class CpuContraction {
public:
  explicit CpuContraction(KernelBuilder &b)
      : b_(b), problem_(b.problem), a_(problem_.factors[0]), bNode_(problem_.factors[1]),
        sumType_(problem_.reductions.front().identities.front().getType()),
        height_(b.schedule.registerM), width_(b.schedule.registerN), lanes_(b.schedule.vector) {
    b.require(width_ % lanes_ == 0 && b.schedule.tileN % width_ == 0 &&
                  b.schedule.tileM % height_ == 0,
              "vector must divide register_n, and the register tile the tile");
    sums_.registers(lanes_, 1).registers(width_ / lanes_, 1).registers(height_, 0);
    divideDepth();
  }

  void emit() {
    SizeExpr batch = b_.extentOf(problem_.batch);
    SizeExpr strips = ceilDiv(b_.extentOf(problem_.m), height_);
    SizeExpr panels = ceilDiv(b_.extentOf(problem_.n), width_);
    int64_t mostStrips = b_.schedule.tileM / height_, mostPanels = b_.schedule.tileN / width_;
    SizeExpr bands = ceilDiv(strips, mostStrips), slabs = ceilDiv(panels, mostPanels);
    SizeExpr cycles = (ceilDiv(b_.extentOf(problem_.k), 2) + cyclesPerVector(problem_)) * batch *
                      strips * panels * (height_ * width_ / lanes_);
    SizeExpr block = b_.launch(batch * bands * slabs, 1, cycles);
    // Strips are dealt evenly, so that no block is left with a sliver.
    SizeExpr band = b_.takeDigit(block, bands, "band"), slab = b_.takeDigit(block, slabs, "slab");
    batch_ = b_.let(block, "batch", batch);
    firstStrip_ = b_.let(floorDiv(band * strips, bands), "first_strip");
    stripCount_ =
        bands == 1 ? strips : b_.let(floorDiv((band + 1) * strips, bands) - firstStrip_, "strips");
    firstPanel_ = slab * mostPanels;
    panelCount_ = mod(panels, mostPanels) == 0 ? mostPanels : min(mostPanels, panels - firstPanel_);
    allocate();
    b_.loop(steps_, "step", [&](const SizeExpr &step) { emitStep(step); });
  }

private:
  /// A stretch of the innermost loop of k.
  struct Piece {
    /// Its place in the step.
    SizeExpr number;
    SizeExpr outer, start, depth;
  };

  /// A step takes several short runs of the innermost loop, or one part of a long run.
  void divideDepth() {
    outerK_ = problem_.k;
    if (!outerK_.loops.empty())
      run_.loops.push_back(outerK_.loops.pop_back_val());
    int64_t tileK = b_.schedule.tileK;
    SizeExpr run = b_.extentOf(run_), runs = b_.extentOf(outerK_);
    deepest_ = std::clamp<int64_t>(run.asConstant().value_or(tileK), 1, tileK);
    piecesPerRun_ = ceilDiv(run, deepest_);
    piecesPerStep_ = tileK / deepest_;
    if (runs.isConstant() && runs != 0)
      piecesPerStep_ = divideUp(runs.constantTerm(), divideUp(runs.constantTerm(), piecesPerStep_));
    steps_ = max(ceilDiv(runs * piecesPerRun_, piecesPerStep_), 1);
  }

  Tiles forPieces(const SizeExpr &step, ValueRange initial,
                  function_ref<Tiles(const Piece &, ValueRange)> body) {
    SizeExpr pieces = b_.extentOf(outerK_) * piecesPerRun_, run = b_.extentOf(run_);
    SizeExpr count = pieces.isConstant() && pieces != 0 && mod(pieces, piecesPerStep_) == 0
                         ? piecesPerStep_
                         : min(piecesPerStep_, pieces - step * piecesPerStep_);
    return b_.loop(count, "piece", initial, [&](const SizeExpr &number, ValueRange values) {
      SizeExpr piece = step * piecesPerStep_ + number;
      SizeExpr start = b_.takeDigit(piece, piecesPerRun_, "part") * deepest_;
      SizeExpr depth = mod(run, deepest_) == 0 ? deepest_ : min(deepest_, run - start);
      return body({number, b_.let(piece, "run", b_.extentOf(outerK_)), start, depth}, values);
    });
  }

  void forPieces(const SizeExpr &step, function_ref<void(const Piece &)> body) {
    forPieces(step, {}, [&](const Piece &piece, ValueRange) {
      body(piece);
      return Tiles();
    });
  }

  Scope scopeOf(const Layout &layout, const Piece &piece) {
    return Scope(b_, layout).fix(problem_.batch, batch_).fix(outerK_, piece.outer);
  }

  /// The step from one element of A to the next along k, if it is the same everywhere.
  std::optional<SizeExpr> strideOfA() const {
    if (a_->kind != Node::Kind::Load || a_->type != sumType_ ||
        llvm::any_of(a_->guards, [&](const SizeExpr &guard) { return run_.appearsIn(guard); }))
      return std::nullopt;
    if (run_.loops.empty())
      return 1;
    const Loop &k = run_.loops.front();
    SizeExpr start = a_->offset.substitute(k.name, 0),
             stride = a_->offset.substitute(k.name, 1) - start;
    return start + stride * k.index() == a_->offset ? std::optional(b_.known(stride))
                                                    : std::nullopt;
  }

  void allocate() {
    int64_t depth = piecesPerStep_ * deepest_;
    if (strideOfA() != 1) {
      stripIsDepthMajor_ =
          a_->kind == Node::Kind::Load && Problem::isContiguous(a_->offset, problem_.m);
      strip_ = b_.shared(sumType_, piecesPerStep_ * stripPiece());
    } else if (!a_->guards.empty()) {
      zeros_ = b_.shared(sumType_, roundUp(deepest_, lanes_));
      Layout vector = Layout().registers(lanes_, 1);
      b_.loop(divideUp(deepest_, lanes_), "vector", [&](const SizeExpr &number) {
        b_.store(b_.zeros(vector, sumType_), zeros_, number * lanes_ + tileIndex(vector, 1));
      });
    }
    bool isLoad = bNode_->kind == Node::Kind::Load;
    bool readOnce =
        b_.schedule.tileM == height_ && Problem::isContiguous(bNode_->offset, problem_.n);
    if (!isLoad || !(readOnce || isPanelled(b_.known(bNode_->offset), problem_)))
      slab_ = b_.shared(sumType_, depth * b_.schedule.tileN);
    if (steps_ != 1)
      partial_ = b_.shared(sumType_, int64_t{b_.schedule.tileM} * b_.schedule.tileN);
  }

  int64_t stripPiece() const { return roundUp(deepest_, lanes_) * height_; }

  SizeExpr stripOffset(const Piece &piece, const SizeExpr &row, const SizeExpr &k) const {
    return piece.number * stripPiece() +
           (stripIsDepthMajor_ ? k * height_ + row : row * roundUp(deepest_, lanes_) + k);
  }

  SizeExpr slabOffset(const SizeExpr &panel, const Piece &piece, const SizeExpr &k,
                      const SizeExpr &column) const {
    return ((panel * piecesPerStep_ + piece.number) * deepest_ + k) * width_ + column;
  }

  /// Lays tile axis `along` over k, from a multiple of its length after the piece's start.
  void spanDepth(Scope &scope, const Piece &piece, const SizeExpr &first, int along) {
    SizeExpr k = first + tileIndex(scope.layout(), along);
    scope.fix(run_, piece.start + k);
    if (mod(piece.depth, scope.layout().extent(along)) != 0)
      scope.guard(piece.depth - 1 - k);
  }

  /// Goes through B in the order in which it lies in memory.
  void packSlab(const SizeExpr &step) {
    bool transposes =
        bNode_->kind == Node::Kind::Load && Problem::isContiguous(bNode_->offset, run_);
    int64_t rows = transposes ? lanes_ : 1, columns = transposes ? lanes_ : width_;
    Layout layout = Layout().registers(lanes_, 1).registers(columns / lanes_, 1).registers(rows, 0);
    forPieces(step, [&](const Piece &piece) {
      auto copy = [&](const SizeExpr &row, const SizeExpr &column) {
        Scope scope = scopeOf(layout, piece);
        spanDepth(scope, piece, row * rows, 0);
        SizeList inside = scope.edgeOf({});
        scope.span(problem_.n, firstPanel_ * width_ + column * columns, 1, width_);
        SizeExpr panel = floorDiv(column, width_ / columns);
        b_.store(b_.convert(scope.evaluate(bNode_), sumType_), slab_,
                 slabOffset(panel, piece, row * rows + tileIndex(layout, 0),
                            mod(column, width_ / columns) * columns + tileIndex(layout, 1)),
                 inside);
      };
      SizeExpr rowCount = ceilDiv(piece.depth, rows),
               columnCount = panelCount_ * (width_ / columns);
      b_.loop(transposes ? columnCount : rowCount, "outer", [&](const SizeExpr &outer) {
        b_.loop(transposes ? rowCount : columnCount, "inner", [&](const SizeExpr &inner) {
          transposes ? copy(inner, outer) : copy(outer, inner);
        });
      });
    });
  }

  void packStrip(const SizeExpr &step, const SizeExpr &firstRow) {
    Layout layout = stripIsDepthMajor_ ? Layout().registers(llvm::PowerOf2Ceil(height_), 0)
                                       : Layout().registers(lanes_, 1).registers(height_, 0);
    forPieces(step, [&](const Piece &piece) {
      b_.loop(ceilDiv(piece.depth, layout.extent(1)), "vector", [&](const SizeExpr &number) {
        SizeExpr row = tileIndex(layout, 0), first = number * layout.extent(1);
        Scope scope = scopeOf(layout, piece);
        spanDepth(scope, piece, first, 1);
        scope.guard(height_ - 1 - row).span(problem_.m, firstRow, 0, height_);
        b_.store(b_.convert(scope.evaluate(a_), sumType_), strip_,
                 stripOffset(piece, row, first + tileIndex(layout, 1)), {height_ - 1 - row});
      });
    });
  }

  /// A buffer for each row of the strip, which starts at the piece's first element.
  Value addressRows(const Piece &piece, const SizeExpr &firstRow) {
    Scope scope = scopeOf(sums_, piece).fix(run_, piece.start).spanClamped(problem_.m, firstRow, 0);
    Value source = b_.buffer(a_->buffer);
    KernelBuilder::Expressions all(b_);
    hs::SizeAttr offset = all.size(scope.locate(a_->offset));
    hs::SizeListAttr guards = all.guards(scope.guardsOf(a_));
    return tile::AddressOp::create(b_, tile::getTileType(sums_, source.getType()), source,
                                   zeros_ ? zeros_ : source, offset, guards, all.names(),
                                   all.values());
  }

  Value multiply(const SizeExpr &step, const SizeExpr &firstRow, const SizeExpr &panel,
                 Value sums) {
    return forPieces(step, sums, [&](const Piece &piece, ValueRange before) {
      Value rows = strip_ ? nullptr : addressRows(piece, firstRow);
      return b_.loop(piece.depth, "k", before, [&](const SizeExpr &k, ValueRange total) {
        Value a = strip_ ? b_.load(sums_, strip_, stripOffset(piece, tileIndex(sums_, 0), k))
                         : b_.load(sums_, rows, k);
        Value b = slab_ ? b_.load(sums_, slab_, slabOffset(panel, piece, k, tileIndex(sums_, 1)))
                        : scopeOf(sums_, piece)
                              .fix(run_, piece.start + k)
                              .span(problem_.n, (firstPanel_ + panel) * width_, 1)
                              .evaluate(bNode_);
        return Tiles{b_.multiplyAdd(a, b_.convert(b, sumType_), total[0])};
      });
    })[0];
  }

  void emitTile(const SizeExpr &step, const SizeExpr &strip, const SizeExpr &panel) {
    SizeExpr firstRow = (firstStrip_ + strip) * height_;
    SizeExpr slot =
        ((strip * (b_.schedule.tileN / width_) + panel) * height_ + tileIndex(sums_, 0)) * width_ +
        tileIndex(sums_, 1);
    Value sums = partial_ ? b_.load(sums_, partial_, slot, {step - 1}) : b_.zeros(sums_, sumType_);
    sums = multiply(step, firstRow, panel, sums);
    auto finish = [&] {
      Scope scope(b_, sums_);
      scope.fix(problem_.batch, batch_).span(problem_.m, firstRow, 0);
      scope.span(problem_.n, (firstPanel_ + panel) * width_, 1).setTotal(0, 0, sums);
      for (const Store &store : problem_.stores)
        scope.emit(store);
    };
    b_.when(SizeList{step + 1 - steps_}, finish, [&] { b_.store(sums, partial_, slot); });
  }

  void emitStep(const SizeExpr &step) {
    if (slab_)
      packSlab(step);
    b_.loop(stripCount_, "strip", [&](const SizeExpr &strip) {
      if (strip_)
        packStrip(step, (firstStrip_ + strip) * height_);
      b_.loop(panelCount_, "panel", [&](const SizeExpr &panel) { emitTile(step, strip, panel); });
    });
  }

  KernelBuilder &b_;
  const Problem &problem_;
  const Node *a_, *bNode_;
  Type sumType_;
  int64_t height_, width_, lanes_;
  Layout sums_;

  Axis outerK_, run_;
  int64_t deepest_ = 1, piecesPerStep_ = 1;
  SizeExpr piecesPerRun_, steps_;
  SizeExpr batch_, firstStrip_, stripCount_, firstPanel_, panelCount_;

  /// The thread's own memory. Without `strip_` or `slab_`, that operand is read where it lies.
  Value strip_, slab_, zeros_, partial_;
  bool stripIsDepthMajor_ = false;
};

} // namespace

void emitCpuContraction(KernelBuilder &builder) { CpuContraction(builder).emit(); }

} // namespace hotshape
