#pragma once

#include "passes/kernel/MatrixUnit.h"
#include "passes/kernel/StridedBox.h"

namespace hotshape {

/// Hands a contraction's results to the tensor copy engine, which stores them while the threads go
/// on with the next tile. Each wave has its own rows of the buffer, so no two need meet.
class BoxStore {
public:
  /// Nothing unless the schedule asks for it, the one result is a strided view, and the buffer
  /// fits.
  static std::optional<BoxStore> create(KernelBuilder &builder, const MatrixUnit &unit);

  /// `values` have the layout of the unit's sums.
  void emit(mlir::Value values, const SizeExpr &team, const SizeExpr &batch,
            const SizeExpr &firstRow, const SizeExpr &firstColumn) const;
  /// Before the block ends.
  void drain() const { b_.sync(tile::SyncKind::WaitStores); }

private:
  BoxStore(KernelBuilder &builder, StridedBox box, const SharedTile &buffer)
      : b_(builder), box_(std::move(box)), buffer_(buffer) {}

  KernelBuilder &b_;
  StridedBox box_;
  SharedTile buffer_;
};

} // namespace hotshape
