include "mlir/Pass/PassBase.td"

def LowerTiles : Pass<"tile-to-vector", "::mlir::ModuleOp"> {
  let summary = "Turns each tile into one thread's vectors";
  let description = [{
    One walk rewrites a tile kernel as a `gpu.func`, or on the CPU as a function over a range of
    blocks. It also decides the kernel's parameters, and records them in `tile.launch`.
  }];
  let dependentDialects = ["::mlir::amdgpu::AMDGPUDialect", "::mlir::arith::ArithDialect",
                           "::mlir::gpu::GPUDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::NVVM::NVVMDialect", "::mlir::ROCDL::ROCDLDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}
