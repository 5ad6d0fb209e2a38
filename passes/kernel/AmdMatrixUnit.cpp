// How MFMA and WMMA get their operands from LDS in wide reads without bank conflicts.
//
// Neither instruction transposes, and staging does not either: a tile lies in LDS as it did in
// memory. Two freedoms make up for that.
// - Any order of k will do if A and B agree. So a lane takes 16 bytes of neighbours along k, which
//   feed several instructions.
// - Any order of the rows will do if the sums follow it. So where rows are contiguous, a lane takes
//   neighbouring rows, one for each instruction.
#include "passes/kernel/MatrixUnit.h"

using namespace mlir;

namespace hotshape {
namespace {

using Owner = Layout::Owner;

constexpr int64_t kWidestRead = 16;

int64_t elementsOf(const MatrixInstruction &instruction) {
  return instruction.a.count(Owner::Register);
}

} // namespace

void MatrixUnit::arrangeForAmd(Sources sources) {
  int64_t widest = kWidestRead / bytesOf(input_);
  // The results run along m in a lane. With the operands exchanged they run along n, as in memory.
  Layout result = instruction_->d.transposed();
  takesSums_ = sources[0] == Source::Sums && units_[1] == 1;
  bool lanesShareDepth = elementsOf(*instruction_) < instruction_->k;
  depthRun_ = takesSums_ && lanesShareDepth ? result.vectorWidth() : widest;
  for (int side : {1, 0}) {
    if (sources[side] == Source::RowMajor)
      rowRuns_[side] = std::gcd(repeats_[side], widest);
  }
  sums_.registers(rowRuns_[1], 1);
  for (const Layout::Digit &digit : result.digits) {
    if (digit.axis == 0 && digit.stride == 1)
      sums_.registers(rowRuns_[0], 0);
    sums_.add(digit.owner, digit.size, digit.axis);
  }
}

int64_t MatrixUnit::depthOfRead(int64_t depth) const {
  int64_t steps = std::max<int64_t>(depthRun_ / elementsOf(*instruction_), 1);
  int64_t least = takesSums_ ? instruction_->n : 1;
  return std::gcd(depth, std::max(steps * instruction_->k, least));
}

Layout MatrixUnit::amdOperandLayout(int side, int64_t steps) const {
  if (side == 0 && takesSums_)
    return instruction_->d.transposed().registers(steps * instruction_->k / instruction_->n, 1);
  int64_t elements = steps * elementsOf(*instruction_), run = std::gcd(elements, depthRun_);
  Layout layout = Layout().registers(rowRuns_[side], 0).registers(run, 1);
  for (const Layout::Digit &digit : instruction_->a.digits)
    if (digit.owner == Owner::Thread)
      layout.threads(digit.size, digit.axis);
  return layout.registers(elements / run, 1);
}

SharedTile MatrixUnit::allocateForAmd(int64_t rows, int64_t depth, int64_t slots,
                                      bool depthMajor) const {
  int64_t pad = b_.schedule.sharedPad;
  if (depthMajor || pad >= 0)
    return {b_, input_, rows, depth, slots, depthMajor, pad, /*swizzles=*/true};
  // Groups of lanes read lines that are a run apart. Each starts at the bank where the last ended.
  int side = rowRuns_[0] > 1 && rows == sums_.extent(0) ? 0 : 1;
  int64_t run = std::gcd(depth * elementsOf(*instruction_) / instruction_->k, depthRun_);
  int64_t bankRow = b_.chip.unit.sharedBanks * 4 / bytesOf(input_);
  int64_t skew = llvm::mod(instruction_->m * rowRuns_[side] - run * rows, bankRow);
  return {b_, input_, rows, depth, slots, false, 0, /*swizzles=*/false, {run, skew}};
}

} // namespace hotshape
