#include "dialects/Dialects.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace hotshape {

void registerOwnDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::func::FuncDialect>();
}

} // namespace hotshape
