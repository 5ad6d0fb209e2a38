include "mlir/Pass/PassBase.td"

def HsToLinalg : Pass<"hs-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lowers hs to linalg on tensors, and fixes the layouts on the way";
  let description = [{
    Every tensor gets an order of axes in memory. Convolutions are channels-last, other ops follow
    their operands, and weights are packed for the chip. The submodules of a `select_module` are
    inlined into a `plan.select`, so only the entry function is left.
  }];
  let options = [Option<"chip", "chip", "std::string", "\"\"", "The target; by default this CPU">];
  let dependentDialects = ["::hotshape::plan::PlanDialect", "::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect"];
}
