#pragma once

#include "jit/codegen/CodeGenerator.h"
#include "jit/codegen/LlvmBackend.h"
#include "passes/Pipelines.h"
#include "passes/backend/Passes.h"
#include "test/simulator/Kernel.h"

#include "mlir/Parser/Parser.h"

namespace hotshape::test {

/// Parses `text` and runs the back-end pipeline on it.
inline mlir::OwningOpRef<mlir::ModuleOp> lowerKernel(const std::string &text, const Chip &chip) {
  static mlir::MLIRContext context = [] {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    return mlir::MLIRContext(registry, mlir::MLIRContext::Threading::DISABLED);
  }();
  auto module = mlir::parseSourceString<mlir::ModuleOp>(text, &context);
  mlir::PassManager manager(&context);
  buildBackendPipeline(manager, chip);
  if (!module || mlir::failed(manager.run(*module)))
    throw std::runtime_error("cannot lower\n" + text);
  return module;
}

/// A GPU kernel of `threads` threads with the buffers `%x`, `%y` and `%out`, its thread number as
/// `%thread`, its block number as `%block`, and dynamic shared memory at `%shared`.
inline std::string gpuKernel(const std::string &body, int threads = 64) {
  return R"(gpu.module @kernels {
    llvm.mlir.global external @shared() {addr_space = 3 : i32, alignment = 16} : !llvm.array<0 x i8>
    gpu.func @kernel(%x: !llvm.ptr<1>, %y: !llvm.ptr<1>, %out: !llvm.ptr<1>) kernel
        attributes {known_block_size = array<i32: )" +
         std::to_string(threads) + R"(, 1, 1>} {
      %shared = llvm.mlir.addressof @shared : !llvm.ptr<3>
      %threadIndex = gpu.thread_id x
      %blockIndex = gpu.block_id x
      %thread = arith.index_castui %threadIndex : index to i32
      %block = arith.index_castui %blockIndex : index to i32
      )" +
         body + "\ngpu.return\n}}";
}

/// Runs a `gpuKernel` on the wave simulator.
template <typename In, typename Out>
simulator::Counts simulate(const std::string &text, const Chip &chip, simulator::Launch launch,
                           const std::vector<In> &x, const std::vector<In> &y,
                           std::vector<Out> &out) {
  simulator::GlobalMemory memory;
  for (auto bytes : {as_bytes(std::span(x)), as_bytes(std::span(y)), as_bytes(std::span(out))}) {
    memory.add(bytes.data(), bytes.size());
    launch.arguments.push_back(reinterpret_cast<uintptr_t>(bytes.data()));
  }
  llvm::LLVMContext context;
  auto module = codegen::translateKernel(*lowerKernel(text, chip), chip, context);
  return simulator::Kernel(codegen::printModule(*module), "kernel", chip).run(launch, memory);
}

} // namespace hotshape::test
