#pragma once

#include "jit/service/CompileService.h"
#include "jit/tuning/Solutions.h"

namespace hotshape {

/// Why a variant exists.
enum class KernelRole : uint8_t { Base, WideBase, Class, Specialised };

/// A job, and how the catalog finds it again. `sizes` are those of a specialised one.
struct CatalogEntry {
  KernelRole role;
  std::vector<int64_t> sizes;
  std::shared_ptr<KernelJob> job;
};

KernelJobs jobsOf(std::span<const CatalogEntry> entries);

/// The variants of one plan's kernels that exist or are wanted, and the choice among them. Generic
/// ones stay; a specialised one lasts while somebody holds its job. Any thread may use it.
class KernelCatalog {
public:
  struct Goal {
    /// The only tier that will do.
    std::optional<Tier> pin;
    bool wantsClasses = true, wantsSpecialised = false;
  };

  struct Choice {
    /// For each problem. It is whole if nothing is `needed`.
    std::vector<std::shared_ptr<const LoadedKernel>> code;
    Tier tier = Tier::Specialised;
    KernelJobs needed;
    /// Those that would improve the choice.
    KernelJobs laterClasses, laterSpecialised;
    /// The specialised jobs that it uses or wants.
    KernelJobs held;
  };

  /// Throws if an override is malformed or matches no kernel.
  KernelCatalog(std::shared_ptr<const Plan> plan, Chip chip,
                std::span<const ScheduleOverride> overrides, SolutionLibrary library = {});

  /// Adds a bundle's code for good. From then on no call waits for an overridden schedule.
  void adopt(std::span<const CatalogEntry> entries);

  /// The variant that is right for all sizes that fit its offsets.
  CatalogEntry base(int kernel, bool wide);
  CatalogEntry baseFor(const SizedKernel &problem);
  CatalogEntry entryFor(const SizedKernel &problem, Tier tier);
  /// With the keys that the overrides set.
  KernelVariant overridden(int kernel, KernelVariant variant) const;
  Choice choose(std::span<const SizedKernel> problems, const Goal &goal);

private:
  struct Variants {
    std::string overrides;
    std::array<std::shared_ptr<KernelJob>, 2> bases;
    std::map<KernelVariant, std::shared_ptr<KernelJob>> generic;
  };

  const ProblemShape &shapeOf(int kernel) const { return plan_->kernels[kernel].problem; }
  /// With the library's schedule, if it has one.
  std::shared_ptr<KernelJob> makeSpecialisedJob(const SizedKernel &problem) const;
  std::shared_ptr<KernelJob> genericJob(int kernel, const KernelVariant &variant);
  std::shared_ptr<KernelJob> baseJob(int kernel, bool wide);
  std::shared_ptr<KernelJob> baseJobFor(const SizedKernel &problem);
  std::shared_ptr<KernelJob> classJob(const SizedKernel &problem);
  std::shared_ptr<KernelJob> specialisedJob(const SizedKernel &problem, bool mayCreate);
  std::shared_ptr<KernelJob> nearestReady(const SizedKernel &problem, const KernelVariant &wanted);
  std::shared_ptr<KernelJob> chooseOne(const SizedKernel &problem, const Goal &goal,
                                       Choice &choice);

  std::shared_ptr<const Plan> plan_;
  Chip chip_;
  SolutionLibrary library_;
  std::mutex mutex_;
  std::vector<Variants> variants_;
  std::map<SizedKernel, std::weak_ptr<KernelJob>> specialised_;
  size_t sweepAt_ = 0;
  KernelJobs adopted_;
};

/// Whether the variant knows all of its sizes.
Tier tierOf(const KernelVariant &variant);

} // namespace hotshape
