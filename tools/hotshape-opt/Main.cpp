#include "passes/Pipelines.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  hotshape::registerDialects(registry);
  hotshape::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Hotshape's passes\n", registry));
}
