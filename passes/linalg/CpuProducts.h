// The products that the CPU has special kernels for: those after a ReLU, and those of bytes
// or bf16, which it multiplies a 32-bit word at a time.
#pragma once

#include "passes/linalg/Lowerings.h"

namespace hotshape {

/// Marks the op that gives `sums` if `product`'s first operand is likely to hold many zeros.
void hintAtZeros(LinalgBuilder &builder, mlir::Operation *product, mlir::Value sums);

/// Rewrites the `hs` products of quantised tensors so that they multiply bytes.
void expandQuantisedProducts(mlir::ModuleOp module);
/// Whether `product`'s i32 operands are widened from unsigned and signed bytes.
bool multipliesBytes(mlir::Operation *product);

/// How many of `product`'s elements along k make a word, or 1 if it is not multiplied in words.
int64_t elementsPerWord(mlir::Operation *product, const OpContext &context, int depthAxis,
                        int columnAxis);
/// The narrow elements of `operand`, with zeros after them up to whole words along `axis`.
Laid toWords(LinalgBuilder &builder, const Laid &operand, int axis);
/// As `multiplyAndSum`. The last loop goes through a word.
mlir::Value multiplyAndSumWords(LinalgBuilder &builder, llvm::ArrayRef<SizeExpr> loops,
                                size_t keptCount, llvm::ArrayRef<Subscripted> factors);

} // namespace hotshape
