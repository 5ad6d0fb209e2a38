#pragma once

#include "dialects/plan/PlanOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace hotshape {

using hs::SizeList;

/// One loop of a kernel. Its variable is the symbol `name`.
struct Loop {
  std::string name;
  SizeExpr extent;
  bool reduces = false;

  SizeExpr index() const { return SizeExpr::index(name, extent); }
};

SizeExpr linearize(llvm::ArrayRef<SizeExpr> indices, llvm::ArrayRef<SizeExpr> shape);
/// The first index is not wrapped, so a position past the end stays past the end.
SizeList delinearize(SizeExpr position, llvm::ArrayRef<SizeExpr> shape);
SizeList applyMap(mlir::AffineMap map, llvm::ArrayRef<SizeExpr> loops);
SizeList getLoopExtents(mlir::linalg::GenericOp op);
/// Whether `op` needs a kernel's loops for itself: a reduction, a product or an attention.
bool isAnchor(mlir::Operation *op);
bool isProduct(mlir::Operation *op);

/// The loops of a kernel, and the ops that it evaluates exactly once for each of their elements.
///
/// It starts from one op and grows towards that op's users. Fusion asks it which ops fit, and the
/// kernel generator asks it which element of each is due at a point of the loops.
class Domain {
public:
  explicit Domain(mlir::Operation *first);

  /// Adds an op that reads a member, if each of its elements falls on one point.
  bool tryAdd(mlir::Operation *op);

  llvm::ArrayRef<Loop> loops() const { return loops_; }
  /// The element of a member's result; null for other values.
  const SizeList *indicesOf(mlir::Value value) const;
  /// The values of a member `linalg.generic`'s own loops.
  const SizeList &loopsOf(mlir::Operation *op) const { return loopValues_.at(op); }

private:
  bool tryAddGeneric(mlir::linalg::GenericOp op);
  void addGeneric(mlir::linalg::GenericOp op, SizeList loopValues);
  bool usesReducedLoop(const SizeExpr &index) const;

  llvm::SmallVector<Loop> loops_;
  /// Whether users may go along the reduced loops again, as a softmax does.
  bool revisitsRows_ = false;
  llvm::DenseMap<mlir::Value, SizeList> indices_;
  llvm::DenseMap<mlir::Operation *, SizeList> loopValues_;
};

} // namespace hotshape
