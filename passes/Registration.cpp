#include "dialects/Dialects.h"
#include "passes/Pipelines.h"
#include "passes/backend/Passes.h"
#include "passes/fusion/Passes.h"
#include "passes/graph/Passes.h"
#include "passes/kernel/Passes.h"
#include "passes/linalg/Passes.h"
#include "passes/tile/Passes.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace hotshape {

void registerDialects(DialectRegistry &registry) {
  registerOwnDialects(registry);
  registerBackendDialects(registry);
  registry.insert<amdgpu::AMDGPUDialect, arith::ArithDialect, gpu::GPUDialect, LLVM::LLVMDialect,
                  linalg::LinalgDialect, math::MathDialect, NVVM::NVVMDialect, ROCDL::ROCDLDialect,
                  scf::SCFDialect, tensor::TensorDialect, vector::VectorDialect>();
}

void registerPasses() {
  registerBackendPhase();
  registerGraphPhase();
  registerLinalgPasses();
  registerFusionPasses();
  registerKernelPasses();
  registerTilePasses();
  registerPipelines();
  registerCanonicalizerPass();
  registerCSEPass();
}

} // namespace hotshape
