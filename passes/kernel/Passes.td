include "mlir/Pass/PassBase.td"

def GenerateKernels : Pass<"plan-generate-kernels", "::mlir::ModuleOp"> {
  let summary = "Replaces each linalg kernel by its code in the tile dialect";
  let description = [{
    A kernel's problem, a schedule and a chip give the work of one block, on one of the skeletons:
    map, reduce, contract and attention. The host side, which is no device code, is dropped.
  }];
  let options = [
    Option<"chip", "chip", "std::string", "\"\"", "The target; by default this CPU">,
    Option<"variant", "variant", "std::string", "\"\"",
           "A schedule and facts about the sizes; by default each kernel's base variant">
  ];
  let dependentDialects = ["::hotshape::tile::TileDialect", "::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect"];
}
