#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace hotshape {

using NamedValue = std::pair<std::string, mlir::Value>;

/// Makes the function return these values, under these names, and mends its type.
void setOutputs(mlir::func::FuncOp function, llvm::ArrayRef<NamedValue> outputs);

/// Erases the ops whose results are not needed.
void eraseUnusedOps(mlir::func::FuncOp function);

} // namespace hotshape
