// The compiler's phases, as `hotshape-opt` and the JIT both run them.
#pragma once

#include "core/GemmForm.h"
#include "core/LaunchInfo.h"
#include "core/Plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace hotshape {

/// All dialects that any phase uses.
void registerDialects(mlir::DialectRegistry &registry);
/// Makes the passes and pipelines known by name.
void registerPasses();
void registerPipelines();

/// From an `hs` module to the plan dialect, with one linalg kernel for each fused group.
void buildGraphPipeline(mlir::OpPassManager &manager, const Chip &chip);
/// Reads the result of the graph pipeline. Constants keep their blobs alive without the context.
Plan exportPlan(mlir::ModuleOp module);
Plan::Kernel exportKernel(mlir::func::FuncOp function);

/// From the kernels of a module to the LLVM dialect with ROCDL or NVVM: on a GPU inside a
/// `gpu.module`, on the CPU at the top. With no variant, each kernel takes its base variant.
void buildKernelPipeline(mlir::OpPassManager &manager, const Chip &chip,
                         const std::optional<KernelVariant> &variant);
/// Reads the result of the kernel pipeline on a `Plan::Kernel::source`.
LaunchInfo exportLaunchInfo(mlir::ModuleOp module);

/// A kernel that reads one buffer with any strides and writes it densely to another. Its sizes are
/// the shape, then the strides in elements, then the position of the first element in the source
/// buffer, then that buffer's length. The source may have any alignment that suits its elements.
Plan::Kernel makeStridedCopyKernel(mlir::MLIRContext &context, size_t rank, ElementType type,
                                   const Chip &chip);
/// A kernel that sets C to `alpha * A * B + beta * C`, in place.
Plan::Kernel makeGemmKernel(mlir::MLIRContext &context, const GemmForm &form, const Chip &chip);

} // namespace hotshape
