// MFMA and WMMA.
#include "passes/tile/TileLowering.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"

using namespace mlir;

namespace hotshape {
namespace {

/// One operand for each use of the instruction.
SmallVector<Value> fragmentsOf(TileLowering &lowering, Value tile, const Layout &layout) {
  int64_t length = layout.count(Layout::Owner::Register);
  if (tile::layoutOf(tile.getType()).vectorWidth() != length)
    return lowering.packRegisters(lowering.registersOf(tile), length);
  return llvm::map_to_vector(lowering.packsOf(tile),
                             [&](Value pack) { return lowering.b.spread(pack, length); });
}

} // namespace

void lowerForAmd(TileLowering &lowering, tile::MmaOp op, const MatrixInstruction &instruction) {
  Frame &b = lowering.b;
  SmallVector<Value> rows = fragmentsOf(lowering, op.getA(), instruction.a);
  SmallVector<Value> columns = fragmentsOf(lowering, op.getB(), instruction.b);
  SmallVector<Value> sums = fragmentsOf(lowering, op.getSums(), instruction.d);
  int64_t width = tile::layoutOf(op.getType()).vectorWidth();
  Packs packs;
  for (auto [number, sum] : llvm::enumerate(sums)) {
    // The sums are the transpose of the instruction's result, so B goes first.
    Value first = columns[number % columns.size()], second = rows[number / columns.size()];
    Value result =
        instruction.family == MatrixInstruction::Family::Mfma
            ? amdgpu::MFMAOp::create(b, sum.getType(), instruction.m, instruction.n, instruction.k,
                                     /*blocks=*/1, first, second, sum)
                  .getResult()
            : amdgpu::WMMAOp::create(b, sum.getType(), instruction.m, instruction.n, instruction.k,
                                     first, second, sum)
                  .getResult();
    auto lane = [&](int64_t position) { return lowering.laneOf(result, position); };
    if (widthOf(result) == width)
      packs.push_back(result);
    else
      llvm::append_range(packs, lowering.packRegisters(
                                    llvm::map_to_vector(llvm::seq(widthOf(result)), lane), width));
  }
  lowering.define(op, packs);
}

} // namespace hotshape
