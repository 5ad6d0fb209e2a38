#pragma once

#include "jit/compile/Compiler.h"

namespace hotshape {

/// Compiles and runs variants of a plan's kernels, each by itself.
class Workbench {
public:
  using Request = std::pair<SizedKernel, Schedule>;

  /// Candidates are seldom wanted again, so they stay out of the disk cache.
  Workbench(Processor &processor, std::shared_ptr<const Plan> plan, const CompileOptions &options);

  const Plan &plan() const { return *plan_; }
  const Chip &chip() const { return processor_.chip(); }
  Log &log() { return journal_.log; }

  /// On all cores. Null for a schedule that cannot be compiled.
  std::vector<std::shared_ptr<const Binding>> compile(std::span<const Request> requests);

private:
  friend class KernelData;

  Processor &processor_;
  std::shared_ptr<const Plan> plan_;
  bool useGraphs_;
  Journal journal_;
  Compiler compiler_;
  MemoryBudget budget_;
  std::unique_ptr<Executor> executor_;
  CompileService service_;
};

/// Generated buffers for one kernel at certain sizes.
class KernelData {
public:
  struct Outcome {
    std::vector<Tensor> written;
    /// From the launch until the host knows that it is done.
    double microseconds;
  };

  KernelData(Workbench &bench, const SizedKernel &problem);

  /// From fresh contents, so that nothing that an earlier run wrote can pass for a result.
  Outcome run(const std::shared_ptr<const Binding> &binding);
  /// The least microseconds of a run, among as many as fit into `budget`; at least one. Other work
  /// on the machine disturbs that less than a median.
  double time(const std::shared_ptr<const Binding> &binding, double budget);

private:
  Workbench &bench_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<TensorView> views_;
  /// The first contents of the buffers that the kernel writes, by position.
  std::map<size_t, Tensor> written_;
};

} // namespace hotshape
