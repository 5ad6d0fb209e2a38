#include "dialects/Dialects.h"

#include "dialects/hs/HsDialect.h"
#include "dialects/plan/PlanOps.h"
#include "dialects/tile/TileOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace hotshape {

void registerOwnDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::func::FuncDialect>();
  registry.insert<hs::HsDialect, plan::PlanDialect, tile::TileDialect>();
}

} // namespace hotshape
