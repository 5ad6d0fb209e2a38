// From a Plan and the sizes of one call to a list of launches, in two steps: `unroll` decides what
// runs, the caller picks code for each of its problems, and `bindPlan` works out every argument.
#pragma once

#include "core/LaunchInfo.h"
#include "core/Plan.h"

#include <mutex>

namespace hotshape {

/// Code that a processor can launch.
struct LoadedKernel {
  KernelVariant variant;
  LaunchInfo info;
  /// A `CpuKernel`, or a GPU driver's function. It keeps the code loaded.
  std::shared_ptr<void> function;
};

/// One of a plan's kernels at certain sizes.
struct SizedKernel {
  int kernel = 0;
  std::vector<int64_t> sizes;
  auto operator<=>(const SizedKernel &) const = default;
};

/// The launches that one shape makes.
struct UnrolledPlan {
  /// Where a launch's buffer lies once aliases are resolved.
  struct Place {
    int buffer;
    int64_t offset = 0;
  };
  struct Step {
    const Plan::Launch *launch;
    /// Into `problems`.
    int problem;
    /// Into `places`, which go on for each of the launch's buffers.
    size_t firstPlace;
  };
  SizeValues sizes;
  std::vector<Step> steps;
  std::vector<Place> places;
  /// Without repeats.
  std::vector<SizedKernel> problems;
};

/// Throws the message of a check that fails.
UnrolledPlan unroll(const Plan &plan, SizeValues sizes);

/// A kernel argument: `offset` added to one of the call's base addresses.
struct Slot {
  /// The inputs follow `kFirstPort`, and then the outputs.
  enum Base : uint8_t { kZero, kArena, kCounters, kStatus, kFirstPort };
  uint32_t base = kZero;
  uint64_t offset = 0;

  uint64_t resolve(std::span<const uint64_t> bases) const { return bases[base] + offset; }
};

struct BoundTensorMap {
  /// The argument's position. Its slot gives the address of the first element.
  uint32_t argument;
  std::vector<uint64_t> sizes, strideBytes;
};

/// A kernel with all that follows from its sizes.
struct BoundKernel {
  SizedKernel problem;
  std::shared_ptr<const LoadedKernel> code;
  int64_t blocks = 0, cycles = 0;
  std::vector<BoundTensorMap> maps;
};

/// All that a call at one shape does, but for its addresses. Calls share it and never change it.
struct Binding {
  struct Launch {
    /// Into `kernels` and `slots`.
    uint32_t kernel, firstSlot;
  };

  /// Keeps `failures` alive.
  std::shared_ptr<const Plan> plan;
  std::vector<BoundKernel> kernels;
  /// None has an empty grid.
  std::vector<Launch> launches;
  std::vector<Slot> slots;
  /// The message for each status, from 1 up.
  std::vector<const std::string *> failures;
  int64_t arenaBytes = 0, counters = 0, cycles = 0;

  /// What an executor has derived from the binding for each of its workspaces.
  mutable std::vector<std::shared_ptr<void>> replays;
  mutable std::mutex replaysMutex;

  std::span<const Slot> slotsOf(const Launch &launch) const {
    return std::span(slots).subspan(launch.firstSlot,
                                    kernels[launch.kernel].code->info.arguments.size());
  }
  /// Throws the failure that a kernel has recorded, if there is one.
  void checkStatus(uint32_t status) const;
};

/// `code` has an entry for each problem, and `weights` the address of each buffer that is constant
/// or prepared.
std::shared_ptr<Binding> bindPlan(std::shared_ptr<const Plan> plan, const UnrolledPlan &unrolled,
                                  std::span<const std::shared_ptr<const LoadedKernel>> code,
                                  std::span<const uint64_t> weights);

/// One launch whose buffers are the call's ports, in order. `failures` belong to `plan`.
std::shared_ptr<Binding> bindAlone(std::shared_ptr<const Plan> plan, const SizedKernel &problem,
                                   std::shared_ptr<const LoadedKernel> code,
                                   std::span<const std::string> failures = {});

/// Calls `visit` for each launch of `steps`, in every case of every selection.
void forEachLaunch(std::span<const Plan::Step> steps,
                   const std::function<void(const Plan::Launch &)> &visit);
/// The buffers that launches and aliases name, with repeats.
void forEachBuffer(std::span<const Plan::Step> steps, const std::function<void(int)> &visit);

/// The values of a launch's symbols.
SizedKernel sizeKernel(const Plan::Launch &launch, const SizeValues &sizes);

} // namespace hotshape
