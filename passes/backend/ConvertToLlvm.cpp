#include "passes/backend/AmdPatterns.h"
#include "passes/backend/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace hotshape {

#define GEN_PASS_DEF_CONVERTTOLLVMPASS
#include "passes/backend/Passes.h.inc"

namespace {

/// Upstream would turn any other math op into a call of a library.
LogicalResult checkOp(Operation *op, const Chip &chip) {
  if (isa_and_present<math::MathDialect>(op->getDialect()) &&
      !isa<math::AbsFOp, math::AbsIOp, math::CopySignOp, math::CountLeadingZerosOp,
           math::CountTrailingZerosOp, math::CtPopOp>(op))
    return op->emitOpError("has no inline expansion");
  return backend::checkAmdMatrixInstruction(op, chip);
}

void populateCommonPatterns(LLVMTypeConverter &converter, RewritePatternSet &patterns) {
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
  vector::populateVectorStepLoweringPatterns(patterns);
}

void populateNvidiaPatterns(LLVMTypeConverter &converter, RewritePatternSet &patterns) {
  populateGpuToNVVMConversionPatterns(converter, patterns);
  populateNVVMToLLVMConversionPatterns(patterns);
}

/// Upstream's patterns for GPUs bring along calls of the vendors' math libraries.
void dropLibraryCalls(RewritePatternSet &patterns) {
  llvm::erase_if(patterns.getNativePatterns(), [](const std::unique_ptr<RewritePattern> &pattern) {
    std::optional<OperationName> root = pattern->getRootKind();
    return root && llvm::is_contained({"arith", "math"}, root->getDialectNamespace());
  });
}

void setAmdLaunchBounds(gpu::GPUFuncOp kernel) {
  DenseI32ArrayAttr size = kernel.getKnownBlockSizeAttr();
  if (!size)
    return;
  std::string threads = std::to_string(size[0] * size[1] * size[2]);
  kernel->setAttr(ROCDL::ROCDLDialect::getFlatWorkGroupSizeAttrName(),
                  StringAttr::get(kernel.getContext(), threads + "," + threads));
}

/// A flat pointer among a kernel's parameters stands for a tensor map. Upstream drops `byval` from
/// a `gpu.func`, and the copy engine needs the parameter's own address, not that of a copy.
void passTensorMapsByValue(LLVM::LLVMFuncOp kernel) {
  constexpr unsigned kTensorMapBytes = 128;
  Builder builder(kernel);
  for (auto [position, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    if (type != LLVM::LLVMPointerType::get(builder.getContext()))
      continue;
    kernel.setArgAttr(
        position, LLVM::LLVMDialect::getByValAttrName(),
        TypeAttr::get(LLVM::LLVMArrayType::get(builder.getI8Type(), kTensorMapBytes)));
    kernel.setArgAttr(position, "nvvm.grid_constant", builder.getUnitAttr());
  }
}

struct ConvertToLlvm : impl::ConvertToLlvmPassBase<ConvertToLlvm> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    // Loading these takes milliseconds, which a CPU kernel should not wait for.
    if (StringRef(chip).starts_with("gfx"))
      registry.insert<ROCDL::ROCDLDialect>();
    if (StringRef(chip).starts_with("sm_"))
      registry.insert<NVVM::NVVMDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Chip *row = findChipOrReport(module.getLoc(), chip);
    auto check = [&](Operation *op) { return WalkResult(checkOp(op, *row)); };
    if (!row || module.walk(check).wasInterrupted() || failed(convert(module, *row)))
      signalPassFailure();
  }

  static LogicalResult convert(ModuleOp module, const Chip &chip) {
    MLIRContext *context = module.getContext();
    LLVMTypeConverter converter(context);
    RewritePatternSet patterns(context);
    ConversionTarget target(*context);
    target.addLegalDialect<LLVM::LLVMDialect>();
    target.addLegalOp<ModuleOp, gpu::GPUModuleOp, UnrealizedConversionCastOp>();
    if (chip.backend == Backend::Amd) {
      module.walk(setAmdLaunchBounds);
      backend::populateAmdPatterns(converter, patterns, chip);
      target.addLegalDialect<ROCDL::ROCDLDialect>();
    } else if (chip.backend == Backend::Nvidia) {
      populateNvidiaPatterns(converter, patterns);
      target.addDynamicallyLegalDialect<NVVM::NVVMDialect>([](Operation *op) {
        auto inlinePtx = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
        return !inlinePtx || inlinePtx.hasIntrinsic();
      });
    }
    dropLibraryCalls(patterns);
    populateCommonPatterns(converter, patterns);
    ConversionConfig config;
    config.allowPatternRollback = false;
    if (failed(applyFullConversion(module, target, std::move(patterns), config)))
      return failure();
    SmallVector<UnrealizedConversionCastOp> casts;
    module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
    reconcileUnrealizedCasts(casts);
    if (chip.backend == Backend::Nvidia)
      module.walk(passTensorMapsByValue);
    return success();
  }
};

} // namespace
} // namespace hotshape
