#pragma once

#include "dialects/hs/HsDialect.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::OpTrait {

template <typename Op>
struct Serial : TraitBase<Op, Serial> {};

} // namespace mlir::OpTrait

#include "dialects/plan/PlanDialect.h.inc"
#define GET_OP_CLASSES
#include "dialects/plan/PlanOps.h.inc"

namespace hotshape::plan {

constexpr llvm::StringLiteral kKernelAttr = "plan.kernel";
/// On an argument that no launch of a call writes.
constexpr llvm::StringLiteral kWeightAttr = "plan.weight";
constexpr llvm::StringLiteral kShapeAttr = "plan.shape";
constexpr llvm::StringLiteral kUpdatesAttr = "plan.updates", kPlacesAttr = "plan.places";
constexpr llvm::StringLiteral kSignatureName = "signature";

using hs::SizeList;

/// Whether the host runs `op`, and its regions hold launches.
inline bool isControl(mlir::Operation *op) { return mlir::isa<RepeatOp, SelectOp>(op); }
inline bool isSerial(mlir::Operation *op) { return op->hasTrait<mlir::OpTrait::Serial>(); }

/// The expression behind a `plan.size` or a constant. Throws for anything else.
SizeExpr getSize(mlir::OpFoldResult size);
/// Throws for a tensor whose sizes no op or attribute states.
SizeList getShape(mlir::Value tensor);
/// Along its axis: the length of the result of `plan.chunk_totals`, and of `plan.merge`.
SizeExpr countChunkTotals(const SizeExpr &length, int64_t chunk);
SizeExpr countMerged(const SizeExpr &keys, const SizeExpr &count, int64_t width, int64_t ways);
/// Whether it is a constant, or the result of a launch that runs once.
bool isWeight(mlir::Value tensor);
mlir::RankedTensorType getTensorType(llvm::ArrayRef<SizeExpr> shape, mlir::Type elementType);

} // namespace hotshape::plan
