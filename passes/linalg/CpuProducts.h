// The products that the CPU has special kernels for: those after a ReLU, and those of bytes.
#pragma once

#include "passes/linalg/Lowerings.h"

namespace hotshape {

/// Marks the op that gives `sums` if `product`'s first operand is likely to hold many zeros.
void hintAtZeros(LinalgBuilder &builder, mlir::Operation *product, mlir::Value sums);

/// How many bytes one lane multiplies and adds at once.
constexpr int64_t kQuad = 4;

/// Rewrites the `hs` products of quantised tensors so that they multiply bytes.
void expandQuantisedProducts(mlir::ModuleOp module);
/// Whether `product` is on the CPU, and its i32 operands hold unsigned and signed bytes.
bool multipliesBytes(const LinalgBuilder &builder, mlir::Operation *product);
/// The bytes that `wide` holds, with zeros after them up to whole quads along `axis`.
Laid toQuads(LinalgBuilder &builder, const Laid &wide, int axis);
/// As `multiplyAndSum`, in i32. The last loop goes through a quad.
mlir::Value multiplyAndSumBytes(LinalgBuilder &builder, llvm::ArrayRef<SizeExpr> loops,
                                size_t keptCount, llvm::ArrayRef<Subscripted> factors);

} // namespace hotshape
