#pragma once

#include "runtime/Executor.h"

namespace hotshape {

/// The one copy of a model's constants, in the form in which its kernels read them. It does not
/// refer to the model's file, which may change or go once the model is loaded.
class Weights {
public:
  using FindCode = std::function<std::shared_ptr<const LoadedKernel>(const SizedKernel &)>;

  Weights() = default;
  /// Runs the plan's `prepare` steps, and keeps only what its other steps read.
  Weights(const std::shared_ptr<const Plan> &plan, std::span<const Tensor> constants,
          Processor &processor, const ExecutorContext &context, const FindCode &findCode);

  /// For each of the plan's buffers.
  std::span<const uint64_t> addresses() const { return addresses_; }
  int64_t bytes() const { return bytes_; }

private:
  std::shared_ptr<void> memory_;
  std::vector<uint64_t> addresses_;
  int64_t bytes_ = 0;
};

} // namespace hotshape
