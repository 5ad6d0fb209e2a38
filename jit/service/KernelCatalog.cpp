#include "jit/service/KernelCatalog.h"

#include <cmath>

namespace hotshape {
namespace {

/// Roughly how many doublings apart two variants are.
double distanceBetween(const KernelVariant &have, const KernelVariant &want) {
  constexpr double kOtherInstruction = 8;
  auto doublings = [](auto lhs, auto rhs) {
    return std::abs(std::log2(static_cast<double>(lhs) / static_cast<double>(rhs)));
  };
  double distance = have.schedule.instruction == want.schedule.instruction ? 0 : kOtherInstruction;
  for (auto field : {&Schedule::tileM, &Schedule::tileN, &Schedule::tileK, &Schedule::unitsK,
                     &Schedule::registerM, &Schedule::vector, &Schedule::splitK})
    distance += doublings(have.schedule.*field, want.schedule.*field);
  for (size_t position = 0; position < have.facts.size(); ++position)
    distance += doublings(have.facts[position].divisor, want.facts[position].divisor);
  return distance + (have.wide == want.wide ? 0 : 1);
}

} // namespace

KernelJobs jobsOf(std::span<const CatalogEntry> entries) {
  KernelJobs jobs;
  for (const CatalogEntry &entry : entries)
    jobs.push_back(entry.job);
  return jobs;
}

Tier tierOf(const KernelVariant &variant) {
  return std::ranges::all_of(variant.facts, [](auto &fact) { return fact.value.has_value(); })
             ? Tier::Specialised
             : Tier::Generic;
}

KernelCatalog::KernelCatalog(std::shared_ptr<const Plan> plan, Chip chip,
                             std::span<const ScheduleOverride> overrides, SolutionLibrary library)
    : plan_(std::move(plan)), chip_(std::move(chip)), library_(std::move(library)),
      variants_(plan_->kernels.size()) {
  for (const ScheduleOverride &change : overrides) {
    Schedule::parse(change.schedule);
    std::string names;
    bool matches = false;
    for (size_t kernel = 0; kernel < variants_.size(); ++kernel) {
      const std::string &name = plan_->kernels[kernel].name;
      names += (names.empty() ? "" : ", ") + name;
      if (name.find(change.kernel) != std::string::npos) {
        variants_[kernel].overrides += " " + change.schedule;
        matches = true;
      }
    }
    if (!matches)
      throw Error("a schedule is given for '" + change.kernel +
                  "', but no kernel's name contains that. The kernels are: " + names);
  }
}

void KernelCatalog::adopt(std::span<const CatalogEntry> entries) {
  std::scoped_lock lock(mutex_);
  for (const auto &[role, sizes, job] : entries) {
    adopted_.push_back(job);
    if (role == KernelRole::Specialised) {
      specialised_[{job->kernel, sizes}] = job;
      continue;
    }
    Variants &variants = variants_[job->kernel];
    variants.generic[job->variant] = job;
    if (role != KernelRole::Class)
      variants.bases[role == KernelRole::WideBase ? 1 : 0] = job;
  }
}

KernelVariant KernelCatalog::overridden(int kernel, KernelVariant variant) const {
  if (const std::string &overrides = variants_[kernel].overrides; !overrides.empty())
    variant.schedule = Schedule::parse(variant.schedule.str() + overrides);
  return variant;
}

std::shared_ptr<KernelJob> KernelCatalog::makeSpecialisedJob(const SizedKernel &problem) const {
  KernelVariant usual =
      overridden(problem.kernel, specialisedVariant(shapeOf(problem.kernel), chip_, problem.sizes));
  KernelVariant tuned = usual;
  // Overrides are laid over the heuristic's schedule, so that they mean the same to every user.
  if (!library_.solutions().empty() && variants_[problem.kernel].overrides.empty())
    if (const Solution *solution = library_.findNearest(
            describeProblem(plan_->kernels[problem.kernel], problem.sizes, chip_)))
      tuned.schedule = Schedule::parse(solution->schedule);
  auto job = std::make_shared<KernelJob>(problem.kernel, tuned);
  if (tuned != usual)
    job->fallback = usual;
  return job;
}

std::shared_ptr<KernelJob> KernelCatalog::genericJob(int kernel, const KernelVariant &variant) {
  std::shared_ptr<KernelJob> &job = variants_[kernel].generic[variant];
  if (!job)
    job = std::make_shared<KernelJob>(kernel, variant);
  return job;
}

std::shared_ptr<KernelJob> KernelCatalog::baseJob(int kernel, bool wide) {
  const ProblemShape &shape = shapeOf(kernel);
  std::shared_ptr<KernelJob> &job = variants_[kernel].bases[wide ? 1 : 0];
  // An override may suit only some sizes, so it is kept off a base that has symbols.
  if (!job)
    job = shape.symbolCount != 0 ? genericJob(kernel, baseVariant(shape, chip_, wide))
          : wide                 ? baseJob(kernel, false)
                                 : makeSpecialisedJob({kernel});
  return job;
}

std::shared_ptr<KernelJob> KernelCatalog::baseJobFor(const SizedKernel &problem) {
  std::shared_ptr<KernelJob> narrow = baseJob(problem.kernel, false);
  return narrow->variant.accepts(shapeOf(problem.kernel), problem.sizes)
             ? narrow
             : baseJob(problem.kernel, true);
}

std::shared_ptr<KernelJob> KernelCatalog::classJob(const SizedKernel &problem) {
  return genericJob(problem.kernel, overridden(problem.kernel, classVariant(shapeOf(problem.kernel),
                                                                            chip_, problem.sizes)));
}

std::shared_ptr<KernelJob> KernelCatalog::specialisedJob(const SizedKernel &problem,
                                                         bool mayCreate) {
  auto found = specialised_.find(problem);
  std::shared_ptr<KernelJob> job = found == specialised_.end() ? nullptr : found->second.lock();
  if (job || !mayCreate)
    return job;
  if (specialised_.size() >= sweepAt_) {
    std::erase_if(specialised_, [](const auto &entry) { return entry.second.expired(); });
    sweepAt_ = specialised_.size() * 5 / 4 + 64;
  }
  job = makeSpecialisedJob(problem);
  specialised_[problem] = job;
  return job;
}

std::shared_ptr<KernelJob> KernelCatalog::nearestReady(const SizedKernel &problem,
                                                       const KernelVariant &wanted) {
  std::shared_ptr<KernelJob> nearest;
  double least = std::numeric_limits<double>::infinity();
  for (const auto &[variant, job] : variants_[problem.kernel].generic) {
    if (!job->isReady() || !variant.accepts(shapeOf(problem.kernel), problem.sizes))
      continue;
    if (double distance = distanceBetween(variant, wanted); distance < least) {
      least = distance;
      nearest = job;
    }
  }
  return nearest;
}

std::shared_ptr<KernelJob> KernelCatalog::chooseOne(const SizedKernel &problem, const Goal &goal,
                                                    Choice &choice) {
  if (problem.sizes.empty())
    return baseJob(problem.kernel, false);
  if (goal.pin == Tier::Generic)
    return classJob(problem);
  if (auto exact = specialisedJob(problem, goal.pin || goal.wantsSpecialised)) {
    if (goal.pin || goal.wantsSpecialised || exact->isReady())
      choice.held.push_back(exact);
    if (goal.pin || exact->isReady())
      return exact;
    // Not `isDone`: the job may have become ready since the line above.
    if (goal.wantsSpecialised && exact->state != KernelJob::State::Failed)
      choice.laterSpecialised.push_back(exact);
  }
  std::shared_ptr<KernelJob> ofClass = classJob(problem);
  if (ofClass->isReady() || (!variants_[problem.kernel].overrides.empty() && adopted_.empty()))
    return ofClass;
  if (goal.wantsClasses && ofClass->state != KernelJob::State::Failed)
    choice.laterClasses.push_back(ofClass);
  std::shared_ptr<KernelJob> nearest = nearestReady(problem, ofClass->variant);
  return nearest ? nearest : baseJobFor(problem);
}

KernelCatalog::Choice KernelCatalog::choose(std::span<const SizedKernel> problems,
                                            const Goal &goal) {
  Choice choice;
  choice.code.reserve(problems.size());
  std::scoped_lock lock(mutex_);
  for (const SizedKernel &problem : problems) {
    std::shared_ptr<KernelJob> job = chooseOne(problem, goal, choice);
    choice.tier = std::min(choice.tier, tierOf(job->variant));
    if (job->isReady())
      choice.code.push_back(job->loaded);
    else
      choice.needed.push_back(std::move(job));
  }
  return choice;
}

CatalogEntry KernelCatalog::base(int kernel, bool wide) {
  std::scoped_lock lock(mutex_);
  return {wide ? KernelRole::WideBase : KernelRole::Base, {}, baseJob(kernel, wide)};
}

CatalogEntry KernelCatalog::baseFor(const SizedKernel &problem) {
  std::scoped_lock lock(mutex_);
  std::shared_ptr<KernelJob> job = baseJobFor(problem);
  return {
      job == variants_[problem.kernel].bases[0] ? KernelRole::Base : KernelRole::WideBase, {}, job};
}

CatalogEntry KernelCatalog::entryFor(const SizedKernel &problem, Tier tier) {
  if (problem.sizes.empty())
    return base(problem.kernel, false);
  std::scoped_lock lock(mutex_);
  if (tier == Tier::Generic)
    return {KernelRole::Class, {}, classJob(problem)};
  return {KernelRole::Specialised, problem.sizes, specialisedJob(problem, true)};
}

} // namespace hotshape
