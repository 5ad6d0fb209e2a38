include "mlir/Pass/PassBase.td"

class BackendPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let options = [Option<"chip", "chip", "std::string", [{"portable"}], "A row of the chip table">];
}

def ConvertToLlvmPass : BackendPass<"hs-convert-to-llvm"> {
  let summary = "Converts kernels to the LLVM dialect, with ROCDL or NVVM on a GPU";
  let description = [{
    Takes gpu, amdgpu, nvvm, scf, arith and one-dimensional vector ops, in a single conversion. A
    kernel's known block size becomes its launch bounds. A matrix instruction that the chip lacks
    is an error here, since LLVM would end the process on it.
  }];
  let dependentDialects = ["::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::ub::UBDialect", "::mlir::vector::VectorDialect"];
}

def ExpandMathPass : BackendPass<"hs-expand-math"> {
  let summary = "Replaces math functions by inline arithmetic";
  let description = [{
    Afterwards a kernel calls no library. The pass also picks each chip's cheapest form of maximum,
    minimum, division and conversion to bf16, and marks the products that may fuse with a sum.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::scf::SCFDialect"];
}
