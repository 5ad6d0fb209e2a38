// What the lowerings to inline PTX share.
#pragma once

#include "passes/tile/TileLowering.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace hotshape {

/// "{$first, ...}"
inline std::string operandList(size_t first, size_t count) {
  std::string text;
  for (size_t number = first; number < first + count; ++number)
    text += (text.empty() ? "{$" : ", $") + std::to_string(number);
  return text + "}";
}

inline std::string repeated(llvm::StringRef constraint, size_t count) {
  return llvm::join(llvm::SmallVector<llvm::StringRef>(count, constraint), ",");
}

inline mlir::Value toWord(Frame &b, mlir::Value sharedPointer) {
  return mlir::LLVM::PtrToIntOp::create(b, b.getI32Type(), sharedPointer);
}

} // namespace hotshape
