// MFMA and WMMA. The registers of an instruction are found by the positions that they hold, so the
// tiles may keep them in any order.
#include "passes/tile/TileLowering.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"

using namespace mlir;

namespace hotshape {
namespace {

using Owner = Layout::Owner;

/// Register numbers, by what they add to the position along axis 0 and then along axis 1.
using RegisterMap = std::map<int64_t, std::map<int64_t, int64_t>>;

RegisterMap mapRegisters(const Layout &layout) {
  RegisterMap map;
  for (int64_t number = 0; number < layout.count(Owner::Register); ++number)
    map[layout.offset(Owner::Register, number, 0)][layout.offset(Owner::Register, number, 1)] =
        number;
  return map;
}

/// For each row of a lane, the operand of each step along k.
using Fragments = std::map<int64_t, Packs>;

Fragments fragmentsOf(TileLowering &lowering, Value tile, const MatrixInstruction &instruction) {
  SmallVector<Value> registers = lowering.registersOf(tile);
  Fragments fragments;
  for (const auto &[row, byDepth] : mapRegisters(tile::layoutOf(tile.getType())))
    fragments[row] = lowering.packRegisters(
        llvm::map_to_vector(byDepth, [&](auto entry) { return registers[entry.second]; }),
        instruction.a.count(Owner::Register));
  return fragments;
}

Value multiply(Frame &b, const MatrixInstruction &instruction, Value lhs, Value rhs, Value sums) {
  if (instruction.family == MatrixInstruction::Family::Mfma)
    return amdgpu::MFMAOp::create(b, sums.getType(), instruction.m, instruction.n, instruction.k,
                                  /*blocks=*/1, lhs, rhs, sums);
  return amdgpu::WMMAOp::create(b, sums.getType(), instruction.m, instruction.n, instruction.k, lhs,
                                rhs, sums);
}

/// The sums of one instruction.
struct Accumulator {
  const Packs &row, &column;
  SmallVector<int64_t> numbers;
  Value value;
};

} // namespace

void lowerForAmd(TileLowering &lowering, tile::MmaOp op, const MatrixInstruction &instruction) {
  Fragments rows = fragmentsOf(lowering, op.getA(), instruction);
  Fragments columns = fragmentsOf(lowering, op.getB(), instruction);
  Layout layout = tile::layoutOf(op.getType());
  RegisterMap places = mapRegisters(layout);
  SmallVector<Value> sums = lowering.registersOf(op.getSums());
  int64_t spacing = tile::layoutOf(op.getB().getType()).offset(Owner::Thread, 1, 0);
  std::vector<Accumulator> accumulators;
  for (const auto &[m, row] : rows) {
    for (const auto &[n, column] : columns) {
      Accumulator &accumulator = accumulators.emplace_back(row, column);
      SmallVector<Value> elements;
      for (int64_t element = 0; element < instruction.d.count(Owner::Register); ++element) {
        auto found =
            places[m].find(n + spacing * instruction.d.offset(Owner::Register, element, 0));
        if (found == places[m].end() || row.size() != column.size())
          throw Error("the layouts of tile.mma do not fit " + instruction.name);
        accumulator.numbers.push_back(found->second);
        elements.push_back(sums[found->second]);
      }
      accumulator.value = lowering.join(elements);
    }
  }
  // Step by step, so that no instruction waits for the one before it. The sums are the transpose of
  // the instruction's result, so B goes first.
  for (size_t step = 0; step < rows.begin()->second.size(); ++step)
    for (Accumulator &each : accumulators)
      each.value = multiply(lowering.b, instruction, each.column[step], each.row[step], each.value);
  for (const Accumulator &each : accumulators)
    for (auto [element, number] : llvm::enumerate(each.numbers))
      sums[number] = lowering.laneOf(each.value, element);
  lowering.define(op, lowering.packRegisters(sums, layout.vectorWidth()));
}

} // namespace hotshape
