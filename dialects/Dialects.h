#pragma once

#include "mlir/IR/DialectRegistry.h"

namespace hotshape {

/// `hs`, `plan` and `tile`, and `func`, which holds their programs.
void registerOwnDialects(mlir::DialectRegistry &registry);

} // namespace hotshape
