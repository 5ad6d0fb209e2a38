#pragma once

#include "passes/kernel/Scope.h"

namespace hotshape {

/// Tiles of one operand in shared memory, one for each stage. Rows are m or n.
struct SharedTile {
  /// After each `lines` lines, `elements` are left free.
  struct Skew {
    int64_t lines, elements;
  };

  /// `pad` is in elements. If it is negative, a swizzle or a pad that avoids conflicts is chosen.
  SharedTile(KernelBuilder &builder, mlir::Type type, int64_t rows, int64_t depth, int64_t slots,
             bool depthMajor, int64_t pad, bool swizzles, Skew skew = {1, 0});

  SizeExpr offset(const SizeExpr &slot, const SizeExpr &row, const SizeExpr &k) const;

  mlir::Type type;
  int64_t rows, depth;
  /// Whether k is contiguous.
  bool depthMajor;
  /// The contiguous axis is cut into panels this wide, whose lines are `pitch` apart.
  int64_t panel, pitch;
  Skew skew;
  int64_t slotLength;
  mlir::Value buffer;
};

/// The threads of a GPU block as they multiply tiles, with a matrix instruction or with FMA.
class MatrixUnit {
public:
  /// Where an operand comes from: memory in which k or the rows are contiguous, or another unit.
  enum class Source : uint8_t { DepthMajor, RowMajor, Sums };
  using Sources = std::array<Source, 2>;

  /// For sums of `rows` x `columns`, shared by `unitsM` x `unitsN` units.
  MatrixUnit(KernelBuilder &builder, mlir::Type input, int64_t rows, int64_t columns,
             int64_t unitsM, int64_t unitsN, Sources sources = {});

  mlir::Type input() const { return input_; }
  const Layout &sums() const { return sums_; }
  int64_t threads() const { return sums_.count(Layout::Owner::Thread); }
  /// Whether it reads shared memory by itself, while the threads go on.
  bool isAsynchronous() const;
  bool isFma() const { return instruction_ == nullptr; }

  /// Room for an operand, laid out as this unit reads it best. `depthMajor` describes its source.
  SharedTile allocate(int64_t rows, int64_t depth, int64_t slots, bool depthMajor) const;
  mlir::Value multiply(const SharedTile &a, const SizeExpr &slotA, const SharedTile &b,
                       const SizeExpr &slotB, mlir::Value sums) const;
  /// Whether the sums of `other` are already in the threads that need them as this unit's A.
  bool takesSumsOf(const MatrixUnit &other) const;
  /// With such an A.
  mlir::Value multiply(mlir::Value a, const SharedTile &b, const SizeExpr &slotB,
                       mlir::Value sums) const;
  /// Makes the result of `multiply` usable, while `pending` later ones may go on.
  mlir::Value finish(mlir::Value sums, int64_t pending = 0) const;

private:
  bool isAmd() const { return b_.chip.backend == Backend::Amd; }
  // AmdMatrixUnit.cpp
  void arrangeForAmd(Sources sources);
  SharedTile allocateForAmd(int64_t rows, int64_t depth, int64_t slots, bool depthMajor) const;
  /// How much of a tile's `depth` one read takes.
  int64_t depthOfRead(int64_t depth) const;
  /// One wave's share of a read.
  Layout amdOperandLayout(int side, int64_t steps) const;

  /// For the depth of `steps` instructions. Side 0 is A.
  Layout operandLayout(int side, int64_t steps = 1) const;
  mlir::Value read(const SharedTile &tile, const SizeExpr &slot, int side, int64_t k,
                   int64_t depth) const;
  mlir::Value mma(mlir::Value a, mlir::Value b, mlir::Value sums, int64_t depth) const;
  mlir::Value view(const SharedTile &tile, const SizeExpr &slot, int side) const;

  KernelBuilder &b_;
  mlir::Type input_;
  const MatrixInstruction *instruction_ = nullptr;
  std::array<int64_t, 2> units_, repeats_;
  Layout sums_;
  /// On AMD: whether A keeps the layout of sums.
  bool takesSums_ = false;
  /// On AMD: the most neighbours that a lane holds along k, and along the rows of each operand.
  int64_t depthRun_ = 1;
  std::array<int64_t, 2> rowRuns_ = {1, 1};
};

} // namespace hotshape
