#include "runtime/Binding.h"

#include "runtime/Arena.h"

#include <algorithm>

namespace hotshape {
namespace {

class Unroller {
public:
  Unroller(const Plan &plan, UnrolledPlan &result) : plan_(plan), result_(result) {
    result.problems.reserve(plan.kernels.size());
    result.steps.reserve(plan.steps.size());
    result.places.reserve(2 * plan.buffers.size());
  }

  void visit(std::span<const Plan::Step> steps) {
    for (const Plan::Step &step : steps)
      std::visit(*this, step);
  }

  void operator()(const Plan::Launch &launch) {
    if (launch.onlyPads &&
        holds({plan_.buffers[launch.buffers[0]].bytes, SizeCondition::Relation::Equal,
               plan_.buffers[launch.buffers[1]].bytes})) {
      aliases_[launch.buffers[1]] = placeOf(launch.buffers[0]);
      return;
    }
    auto [found, isNew] =
        numbers_.try_emplace(sizeKernel(launch, result_.sizes), static_cast<int>(numbers_.size()));
    if (isNew)
      result_.problems.push_back(found->first);
    result_.steps.push_back({&launch, found->second, result_.places.size()});
    for (int buffer : launch.buffers)
      result_.places.push_back(placeOf(buffer));
  }

  void operator()(const Plan::Alias &alias) {
    UnrolledPlan::Place place = placeOf(alias.target);
    int64_t index = alias.alternates ? iteration_ % 2 : iteration_;
    place.offset += checkedMul(index, alias.stride.evaluate(result_.sizes));
    aliases_[alias.buffer] = place;
  }

  void operator()(const Plan::Repeat &repeat) {
    constexpr int64_t kMostIterations = 1'000'000;
    int64_t count = repeat.count.evaluate(result_.sizes), outer = iteration_;
    if (count > kMostIterations - iterations_)
      refuse("the loops of one call take more steps than the limit of " +
             std::to_string(kMostIterations));
    iterations_ += count;
    for (iteration_ = 0; iteration_ < count; ++iteration_)
      visit(repeat.steps);
    iteration_ = outer;
  }

  void operator()(const Plan::Check &check) {
    if (!holds(check.condition))
      refuse(check.message);
  }

  void operator()(const Plan::Select &select) {
    for (const Plan::Select::Case &option : select.cases)
      if (std::ranges::all_of(option.conditions, [&](const auto &test) { return holds(test); }))
        return visit(option.steps);
    refuse(select.message);
  }

private:
  UnrolledPlan::Place placeOf(int buffer) const {
    auto alias = aliases_.find(buffer);
    return alias == aliases_.end() ? UnrolledPlan::Place{buffer} : alias->second;
  }

  bool holds(const SizeCondition &condition) const { return condition.holds(result_.sizes); }

  [[noreturn]] void refuse(const std::string &message) const {
    std::string sizes;
    for (const auto &[name, size] : result_.sizes)
      sizes += (sizes.empty() ? "" : ", ") + name + " = " + std::to_string(size);
    throw Error(sizes.empty() ? message : message + " (with " + sizes + ")");
  }

  const Plan &plan_;
  UnrolledPlan &result_;
  std::map<SizedKernel, int> numbers_;
  std::map<int, UnrolledPlan::Place> aliases_;
  /// The innermost repeat's step, and how many all repeats have taken.
  int64_t iteration_ = 0, iterations_ = 0;
};

/// Appends launches to a binding.
class Binder {
public:
  explicit Binder(std::shared_ptr<const Plan> plan) { binding_->plan = std::move(plan); }

  Arena &arena() { return arena_; }

  /// A shape's first call runs on cold caches, where each allocation counts.
  void reserve(const UnrolledPlan &unrolled,
               std::span<const std::shared_ptr<const LoadedKernel>> code) {
    size_t slots = 0;
    for (const UnrolledPlan::Step &step : unrolled.steps)
      slots += code[step.problem]->info.arguments.size();
    binding_->kernels.reserve(code.size());
    binding_->launches.reserve(unrolled.steps.size());
    binding_->slots.reserve(slots);
    firstValues_.reserve(code.size());
    values_.reserve(slots);
  }

  void addKernel(const SizedKernel &problem, std::shared_ptr<const LoadedKernel> code) {
    const LaunchInfo &info = code->info;
    auto evaluate = [&](const SizeExpr &size) { return evaluateKernelSize(size, problem.sizes); };
    BoundKernel bound{problem, std::move(code), evaluate(info.blocks)};
    firstValues_.push_back(values_.size());
    if (bound.blocks > 0) {
      bound.cycles = evaluate(info.cycles);
      for (uint32_t position = 0; position < info.arguments.size(); ++position) {
        const KernelArgument &argument = info.arguments[position];
        if (argument.kind != KernelArgument::Kind::TensorMap) {
          values_.push_back(evaluate(argument.value));
          continue;
        }
        auto width = static_cast<int64_t>(byteSize(argument.map.type));
        values_.push_back(evaluate(argument.map.offset) * width);
        BoundTensorMap &map = bound.maps.emplace_back(BoundTensorMap{position});
        for (const SizeExpr &size : argument.map.sizes)
          map.sizes.push_back(evaluate(size));
        for (const SizeExpr &stride : argument.map.strides)
          map.strideBytes.push_back(evaluate(stride) * width);
      }
    }
    binding_->kernels.push_back(std::move(bound));
  }

  /// `placeOf` takes the number of one of the launch's buffers.
  template <typename PlaceOf>
  void addLaunch(uint32_t kernel, std::span<const std::string> failures, PlaceOf placeOf) {
    const BoundKernel &bound = binding_->kernels[kernel];
    if (bound.blocks <= 0)
      return;
    binding_->launches.push_back({kernel, static_cast<uint32_t>(binding_->slots.size())});
    binding_->cycles = checkedAdd(binding_->cycles, bound.cycles);
    size_t next = firstValues_[kernel];
    for (const KernelArgument &argument : bound.code->info.arguments) {
      int64_t value = values_[next++];
      Slot slot;
      if (argument.kind == KernelArgument::Kind::Buffer) {
        slot = placeOf(argument.buffer);
      } else if (argument.kind == KernelArgument::Kind::TensorMap) {
        slot = placeOf(argument.buffer);
        slot.offset += value;
      } else {
        slot = makeSlot(argument.kind, value);
      }
      binding_->slots.push_back(slot);
    }
    for (const std::string &failure : failures)
      binding_->failures.push_back(&failure);
    for (auto [offset, bytes] : scratch_)
      arena_.giveBack(offset, bytes);
    scratch_.clear();
    counters_ = 0;
  }

  std::shared_ptr<Binding> finish() {
    binding_->arenaBytes = arena_.bytes();
    return std::move(binding_);
  }

private:
  Slot makeSlot(KernelArgument::Kind kind, int64_t value) {
    switch (kind) {
    case KernelArgument::Kind::Scratch:
      scratch_.emplace_back(arena_.take(value), value);
      return {Slot::kArena, static_cast<uint64_t>(scratch_.back().first)};
    case KernelArgument::Kind::Counters: {
      Slot slot{Slot::kCounters, counters_ * sizeof(uint32_t)};
      counters_ = checkedAdd(counters_, value);
      binding_->counters = std::max(binding_->counters, counters_);
      return slot;
    }
    case KernelArgument::Kind::Status:
      return {Slot::kStatus};
    case KernelArgument::Kind::FailureBase:
      return {Slot::kZero, binding_->failures.size() + 1};
    case KernelArgument::Kind::Reciprocal:
      return {Slot::kZero, reciprocalOf(value)};
    default:
      return {Slot::kZero, static_cast<uint64_t>(value)};
    }
  }

  std::shared_ptr<Binding> binding_ = std::make_shared<Binding>();
  Arena arena_;
  /// The value of each argument of each kernel, and where each kernel's values start.
  std::vector<int64_t> values_;
  std::vector<size_t> firstValues_;
  /// What the launch that is being added has taken.
  std::vector<std::pair<int64_t, int64_t>> scratch_;
  int64_t counters_ = 0;
};

struct Temporary {
  static constexpr int64_t kAbsent = -1;
  int64_t offset = kAbsent, bytes = 0;
  const UnrolledPlan::Step *lastUse = nullptr;
};

Slot placeBuffer(const Plan &plan, int number, std::span<const Temporary> temporaries,
                 std::span<const uint64_t> weights) {
  const Plan::Buffer &buffer = plan.buffers[number];
  auto port = static_cast<uint32_t>(Slot::kFirstPort + buffer.index);
  switch (buffer.kind) {
  case Plan::Buffer::Kind::Input:
    return {port};
  case Plan::Buffer::Kind::Output:
    return {port + static_cast<uint32_t>(plan.signature.inputs.size())};
  case Plan::Buffer::Kind::Temporary:
    return {Slot::kArena, static_cast<uint64_t>(temporaries[number].offset)};
  default:
    return {Slot::kZero, weights[number]};
  }
}

void forEachStep(std::span<const Plan::Step> steps,
                 const std::function<void(const Plan::Step &)> &visit) {
  for (const Plan::Step &step : steps) {
    visit(step);
    if (const auto *repeat = std::get_if<Plan::Repeat>(&step))
      forEachStep(repeat->steps, visit);
    else if (const auto *select = std::get_if<Plan::Select>(&step))
      for (const Plan::Select::Case &option : select->cases)
        forEachStep(option.steps, visit);
  }
}

} // namespace

SizedKernel sizeKernel(const Plan::Launch &launch, const SizeValues &sizes) {
  SizedKernel problem{launch.kernel};
  problem.sizes.reserve(launch.sizes.size());
  for (const SizeExpr &size : launch.sizes)
    problem.sizes.push_back(size.evaluate(sizes));
  return problem;
}

UnrolledPlan unroll(const Plan &plan, SizeValues sizes) {
  UnrolledPlan result{std::move(sizes)};
  Unroller(plan, result).visit(plan.steps);
  return result;
}

void Binding::checkStatus(uint32_t status) const {
  if (status != 0)
    throw Error(status <= failures.size() ? *failures[status - 1] : "a kernel failed");
}

std::shared_ptr<Binding> bindPlan(std::shared_ptr<const Plan> plan, const UnrolledPlan &unrolled,
                                  std::span<const std::shared_ptr<const LoadedKernel>> code,
                                  std::span<const uint64_t> weights) {
  const Plan &source = *plan;
  Binder binder(std::move(plan));
  binder.reserve(unrolled, code);
  for (size_t index = 0; index < code.size(); ++index)
    binder.addKernel(unrolled.problems[index], code[index]);

  auto placesOf = [&](const UnrolledPlan::Step &step) {
    return std::span(unrolled.places).subspan(step.firstPlace, step.launch->buffers.size());
  };
  std::vector<Temporary> temporaries(source.buffers.size());
  for (const UnrolledPlan::Step &step : unrolled.steps)
    for (auto [buffer, offset] : placesOf(step))
      if (source.buffers[buffer].kind == Plan::Buffer::Kind::Temporary)
        temporaries[buffer].lastUse = &step;

  for (const UnrolledPlan::Step &step : unrolled.steps) {
    std::span<const UnrolledPlan::Place> places = placesOf(step);
    for (auto [buffer, offset] : places)
      if (Temporary &own = temporaries[buffer]; own.lastUse && own.offset == Temporary::kAbsent) {
        own.bytes = evaluateShape({&source.buffers[buffer].bytes, 1}, unrolled.sizes).front();
        own.offset = binder.arena().take(own.bytes);
      }
    binder.addLaunch(step.problem, step.launch->failures, [&](int position) {
      Slot slot = placeBuffer(source, places[position].buffer, temporaries, weights);
      slot.offset += places[position].offset;
      return slot;
    });
    for (auto [buffer, offset] : places)
      if (Temporary &own = temporaries[buffer]; own.lastUse == &step) {
        binder.arena().giveBack(own.offset, own.bytes);
        own.lastUse = nullptr;
      }
  }
  return binder.finish();
}

std::shared_ptr<Binding> bindAlone(std::shared_ptr<const Plan> plan, const SizedKernel &problem,
                                   std::shared_ptr<const LoadedKernel> code,
                                   std::span<const std::string> failures) {
  Binder binder(std::move(plan));
  binder.addKernel(problem, std::move(code));
  binder.addLaunch(0, failures, [](int position) {
    return Slot{static_cast<uint32_t>(Slot::kFirstPort + position)};
  });
  return binder.finish();
}

void forEachLaunch(std::span<const Plan::Step> steps,
                   const std::function<void(const Plan::Launch &)> &visit) {
  forEachStep(steps, [&](const Plan::Step &step) {
    if (const auto *launch = std::get_if<Plan::Launch>(&step))
      visit(*launch);
  });
}

void forEachBuffer(std::span<const Plan::Step> steps, const std::function<void(int)> &visit) {
  forEachStep(steps, [&](const Plan::Step &step) {
    if (const auto *launch = std::get_if<Plan::Launch>(&step))
      std::ranges::for_each(launch->buffers, visit);
    else if (const auto *alias = std::get_if<Plan::Alias>(&step))
      visit(alias->target);
  });
}

} // namespace hotshape
