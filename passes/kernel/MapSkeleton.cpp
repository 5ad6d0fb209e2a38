#include "passes/kernel/Skeletons.h"

using namespace mlir;

namespace hotshape {
namespace {

Axis allResults(const Problem &problem) {
  Axis all = problem.m;
  llvm::append_range(all.loops, problem.n.loops);
  return all;
}

} // namespace

int64_t cyclesPerVector(const Problem &problem) { return 2 + problem.work() / 2; }

ResultTiles::ResultTiles(KernelBuilder &b, Layout layout, int64_t split, const SizeExpr &cyclesEach)
    : b_(b), layout_(std::move(layout)) {
  SizeExpr m = b.extentOf(b.problem.m), n = b.extentOf(b.problem.n), blocks;
  int64_t length = layout_.extent(0);
  if (b.chip.isGpu()) {
    blocks = count_ = ceilDiv(m * n, length);
  } else {
    b.require(b.schedule.tileN % length == 0, "register_n must divide tile_n");
    count_ = m * ceilDiv(n, length);
    blocks = ceilDiv(m, b.schedule.tileM) * ceilDiv(n, b.schedule.tileN);
  }
  block_ = b.launch(blocks * split, layout_.count(Layout::Owner::Thread), count_ * cyclesEach);
  part_ = b.takeDigit(block_, split, "part");
  b.waitForPreviousKernel();
}

void ResultTiles::forEach(function_ref<void(Scope, const SizeExpr &)> body) {
  const Problem &problem = b_.problem;
  int64_t length = layout_.extent(0);
  if (b_.chip.isGpu()) {
    SizeExpr number = b_.let(block_, "tile", count_);
    return body(Scope(b_, layout_).span(allResults(problem), number * length, 0), number);
  }
  SizeExpr m = b_.extentOf(problem.m), tilesInRow = ceilDiv(b_.extentOf(problem.n), length);
  int64_t rows = b_.schedule.tileM, tiles = b_.schedule.tileN / length;
  SizeExpr firstTile = b_.takeDigit(block_, ceilDiv(tilesInRow, tiles), "column") * tiles;
  SizeExpr firstRow = b_.let(block_, "band", ceilDiv(m, rows)) * rows;
  b_.loop(rows == 1 ? 1 : min(rows, m - firstRow), "row", [&](const SizeExpr &step) {
    SizeExpr row = b_.let(firstRow + step, "m", m);
    b_.loop(tiles == 1 ? 1 : min(tiles, tilesInRow - firstTile), "tile", [&](const SizeExpr &tile) {
      body(Scope(b_, layout_).fix(problem.m, row).span(problem.n, (firstTile + tile) * length, 0),
           row * tilesInRow + firstTile + tile);
    });
  });
}

void emitMap(KernelBuilder &b) {
  const Schedule &schedule = b.schedule;
  bool isGpu = b.chip.isGpu();
  int64_t width = isGpu ? divisibleWidth(b, b.problem.n, schedule.vector) : schedule.vector;
  int64_t length = isGpu ? schedule.tileN : schedule.registerN,
          threads = isGpu ? schedule.unitsN : 1;
  b.require(length % (width * threads) == 0,
            isGpu ? "vector * units_n must divide tile_n" : "vector must divide register_n");
  Layout layout =
      Layout().registers(width, 0).threads(threads, 0).registers(length / width / threads, 0);
  ResultTiles(b, layout, 1, cyclesPerVector(b.problem) * (length / width))
      .forEach([&](Scope scope, const SizeExpr &) {
        for (const Store &store : b.problem.stores)
          scope.emit(store);
      });
}

} // namespace hotshape
