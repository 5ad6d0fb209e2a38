#include "passes/backend/Passes.h"

#include "hotshape/error.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"

using namespace mlir;

namespace hotshape {
namespace {

#define GEN_PASS_REGISTRATION
#include "passes/backend/Passes.h.inc"

struct BackendOptions : PassPipelineOptions<BackendOptions> {
  Option<std::string> chip{*this, "chip", llvm::cl::desc("A row of the chip table"),
                           llvm::cl::init("portable")};
};

void addBackendPasses(OpPassManager &manager, const std::string &chip) {
  manager.addPass(createExpandMathPass({chip}));
  manager.addPass(createConvertToLlvmPass({chip}));
}

} // namespace

void buildBackendPipeline(OpPassManager &manager, const Chip &chip) {
  addBackendPasses(manager, chip.name);
}

void registerBackendDialects(DialectRegistry &registry) {
  registry.insert<cf::ControlFlowDialect, ub::UBDialect>();
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
}

void registerBackendPhase() {
  registerBackendPasses();
  PassPipelineRegistration<BackendOptions>(
      "hs-backend", "From gpu, vector, scf, arith and math to the LLVM dialect",
      [](OpPassManager &manager, const BackendOptions &options) {
        addBackendPasses(manager, options.chip);
      });
}

const Chip *findChipOrReport(Location location, StringRef name) {
  try {
    return &findChip(name);
  } catch (const Error &error) {
    emitError(location, error.what());
    return nullptr;
  }
}

} // namespace hotshape
