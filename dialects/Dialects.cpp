#include "dialects/Dialects.h"

#include "dialects/hs/HsDialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace hotshape {

void registerOwnDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::func::FuncDialect>();
  registry.insert<hs::HsDialect>();
}

} // namespace hotshape
