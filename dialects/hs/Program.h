// A module of hs functions as a whole: its entry, signature and version.
#pragma once

#include "dialects/hs/HsDialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace hotshape::hs {

constexpr int64_t kVersion = 1;
constexpr int64_t kMaxOps = 1'000'000;
/// Of brackets and aliases in text, and of submodules.
constexpr int kMaxNesting = 200;

constexpr llvm::StringLiteral kEntryName = "main";
constexpr llvm::StringLiteral kVersionAttr = "hs.version";
constexpr llvm::StringLiteral kDimsAttr = "hs.dims";
constexpr llvm::StringLiteral kNameAttr = "hs.name";

std::string describeBadVersion(llvm::StringRef version);

/// `@main`. Throws if there is none.
mlir::func::FuncOp getEntry(mlir::ModuleOp module);

/// Dimensions come in the order in which the arguments first give them. Throws if a port is no
/// hs tensor, two inputs or outputs share a name, or no argument gives a symbol.
Signature getSignature(mlir::func::FuncOp function);
/// Writes `hs.dims`. Throws if a range is empty or does not hold a preferred size.
void setDimensions(mlir::func::FuncOp function, llvm::ArrayRef<Dimension> dimensions);

/// Erases the ops below `root` whose results nothing needs, in one sweep.
void removeDeadOps(mlir::Operation *root);

/// Runs MLIR's verifier, then the rules of a whole program. Throws the first error, with its place.
void verifyProgram(mlir::ModuleOp module);

/// Runs `body`. If it fails, throws the first error that it reported to `context` on this thread,
/// with its place.
void throwOnFailure(mlir::MLIRContext *context, llvm::function_ref<mlir::LogicalResult()> body);

} // namespace hotshape::hs
