#include "core/Heuristics.h"
#include "passes/PassSupport.h"
#include "passes/kernel/Passes.h"
#include "passes/kernel/Skeletons.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace hotshape {

#define GEN_PASS_DEF_GENERATEKERNELS
#include "passes/kernel/Passes.h.inc"

namespace {

void emitSkeleton(KernelBuilder &builder) {
  switch (builder.problem.skeleton) {
  case Skeleton::Map:
    return emitMap(builder);
  case Skeleton::Reduce:
    return emitReduce(builder);
  case Skeleton::Attention:
    return builder.chip.isGpu() ? emitGpuAttention(builder) : emitCpuAttention(builder);
  case Skeleton::Serial:
    return emitSerial(builder);
  default:
    return builder.chip.isGpu() ? emitGpuContraction(builder) : emitCpuContraction(builder);
  }
}

OwningOpRef<func::FuncOp> generate(func::FuncOp kernel, const Chip &chip, StringRef variantText) {
  Problem problem = readProblem(kernel);
  KernelVariant variant = variantText.empty()
                              ? baseVariant(summarize(problem), chip)
                              : KernelVariant::parse(variantText, problem.symbolCount);
  dropIdleKeys(variant.schedule, problem.skeleton);
  MLIRContext *context = kernel.getContext();
  SmallVector<Type> buffers;
  for (const Problem::Buffer &buffer : problem.buffers)
    buffers.push_back(tile::BufferType::get(context, buffer.type, false, 0));
  OwningOpRef<func::FuncOp> function = func::FuncOp::create(
      kernel.getLoc(), kernel.getName(), FunctionType::get(context, buffers, {}));
  function->addEntryBlock();
  // A GPU's code counts on its buffers being apart.
  if (std::optional<int> input = findReusableInput(problem); input && !chip.isGpu())
    function->setArgAttr(*input, tile::kReusableAttr, UnitAttr::get(context));
  KernelBuilder builder(*function, problem, chip, variant);
  emitSkeleton(builder);
  builder.setInsertionPointToEnd(&function->front());
  func::ReturnOp::create(builder);
  return function;
}

struct GenerateKernelsPass : impl::GenerateKernelsBase<GenerateKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : llvm::make_early_inc_range(getOperation().getOps<func::FuncOp>())) {
      if (function->hasAttrOfType<IntegerAttr>(plan::kKernelAttr) &&
          failed(hs::reportErrors(function, [&] {
            OpBuilder(function).insert(generate(function, chipNamed(chip), variant).release());
          })))
        return signalPassFailure();
      function.erase();
    }
  }
};

} // namespace
} // namespace hotshape
