#pragma once

#include "passes/kernel/MatrixUnit.h"

namespace hotshape {

/// An f32 is the sum of this many bf16, unless it is tiny, huge or not finite.
constexpr int64_t kSplitParts = 3;

/// Brings tiles of one operand from global to shared memory, by the best means that it allows.
class Stager {
public:
  enum class Policy : uint8_t {
    /// Any view, on any chip: `fetch` to registers, then `put`.
    Registers,
    /// Aligned vectors, copied while the threads go on.
    AsyncCopy,
    /// A strided box, which one thread orders from the tensor copy engine.
    TensorCopy,
  };
  /// Which tile: the position in the batch, and the first row and k. It counts only if `guard`
  /// holds.
  struct Place {
    SizeExpr batch, row, k, guard;
  };

  Stager(KernelBuilder &builder, const MatrixUnit &unit, const Node *node, const Axis &rows,
         const Axis &depth, int64_t tileRows, int64_t tileDepth, int64_t slots);

  static MatrixUnit::Source sourceOf(const Problem &problem, const Node *node, const Axis &rows,
                                     const Axis &depth);

  const SharedTile &shared() const { return shared_; }
  Policy policy() const { return policy_; }
  /// Whether its copies can start before the previous kernel has ended.
  bool startsEarly() const;
  /// What the boxes of one step hold.
  int64_t bytes() const { return boxRows() * shared_.depth * bytesOf(shared_.type); }

  /// Null unless the policy is `Registers`.
  mlir::Value fetch(const Place &place);
  /// Does nothing if the policy is `TensorCopy`.
  void put(const Place &place, const SizeExpr &slot, mlir::Value fetched);
  void orderBoxes(const Place &place, const SizeExpr &slot, mlir::Value signals);

private:
  /// An operand as a strided view: contiguous axis, other axis, then loops of the batch.
  struct Box {
    SizeExpr base;
    SizeList sizes, strides, batchIndices;
  };

  std::optional<Box> findBox() const;
  int64_t boxRows() const;
  Scope scopeAt(const Place &place);

  KernelBuilder &b_;
  const Node *node_;
  const Axis &rows_, &depth_;
  bool sourceIsDepthMajor_;
  /// How many narrow floats add up to one element. Each has its own slot of `shared()`.
  int64_t parts_;
  SharedTile shared_;
  Layout layout_;
  std::optional<Box> box_;
  Policy policy_ = Policy::Registers;
};

} // namespace hotshape
