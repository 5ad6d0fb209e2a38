// Programs as .mlir text.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <string_view>

namespace hotshape::hs {

/// Returns `text` without its byte-order mark, once it is safe for MLIR's parser. Throws, with the
/// place, if it is bytecode, has a newer `hs.version`, or is past a limit on nesting or ops.
std::string_view screenText(std::string_view text, std::string_view fileName);

/// Screens, parses and verifies a program. Throws the first error, with its place.
mlir::OwningOpRef<mlir::ModuleOp> parseProgram(mlir::MLIRContext &context, std::string_view text,
                                               std::string_view fileName);

/// Text that `parseProgram` reads back, with `hs.version`, all weights and the ops' names.
void printProgram(mlir::ModuleOp module, llvm::raw_ostream &stream);

} // namespace hotshape::hs
