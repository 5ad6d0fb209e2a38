#include "runtime/Binding.h"

#include "runtime/Arena.h"

#include <algorithm>

namespace hotshape {
namespace {

/// Appends launches to a binding.
class Binder {
public:
  Binder(std::shared_ptr<const Plan> plan, std::span<const SizedKernelView> problems,
         std::span<const std::shared_ptr<const LoadedKernel>> code) {
    binding_->plan = std::move(plan);
    size_t arguments = 0, sizes = 0, maps = 0;
    for (size_t index = 0; index < code.size(); ++index) {
      const FlatLaunchInfo &flat = code[index]->flat;
      flat.program.prefetch();
      __builtin_prefetch(flat.arguments.data());
      arguments += flat.arguments.size();
      sizes += problems[index].sizes.size() + flat.mapExtents.size();
      maps += flat.mapCount;
    }
    // The first two must never move, since spans refer to them.
    binding_->sizes.reserve(sizes);
    binding_->maps.reserve(maps);
    binding_->kernels.reserve(code.size());
    firstValues_.reserve(code.size());
    values_.reserve(arguments);
    for (size_t index = 0; index < code.size(); ++index)
      addKernel(problems[index], code[index]);
  }

  /// Memory of the arena for the current step. Returns its number.
  uint32_t take(int64_t bytes) {
    lifetimes_.push_back({bytes, step_, step_});
    return lifetimes_.size() - 1;
  }
  int64_t bytesOf(uint32_t memory) const { return lifetimes_[memory].bytes; }
  /// Keeps the memory up to and including the current step.
  void keep(uint32_t memory) { lifetimes_[memory].lastStep = step_; }

  /// For the argument that is being added. `finish` adds where the memory lies.
  Slot slotIn(uint32_t memory) {
    arenaSlots_.emplace_back(binding_->slots.size(), memory);
    return {Slot::kArena};
  }

  void reserve(std::span<const UnrolledPlan::Step> steps) {
    size_t slots = 0;
    for (const UnrolledPlan::Step &step : steps)
      slots += binding_->kernels[step.problem].code->flat.arguments.size();
    binding_->launches.reserve(steps.size());
    binding_->slots.reserve(slots);
    arenaSlots_.reserve(slots);
    lifetimes_.reserve(steps.size());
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
    for (const FlatLaunchInfo::Argument &argument : bound.code->flat.arguments) {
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
    counters_ = 0;
    ++step_;
  }

  std::shared_ptr<Binding> finish() {
    binding_->arenaBytes = placeInArena(lifetimes_);
    for (auto [slot, memory] : arenaSlots_)
      binding_->slots[slot].offset += lifetimes_[memory].offset;
    return std::move(binding_);
  }

private:
  void addKernel(SizedKernelView problem, std::shared_ptr<const LoadedKernel> code) {
    const FlatLaunchInfo &flat = code->flat;
    std::vector<int64_t> &sizes = binding_->sizes;
    std::vector<BoundTensorMap> &maps = binding_->maps;
    flat.program.evaluate(problem.sizes, results_);
    sizes.insert(sizes.end(), problem.sizes.begin(), problem.sizes.end());
    problem.sizes = std::span(sizes).last(problem.sizes.size());
    BoundKernel &bound = binding_->kernels.emplace_back(
        BoundKernel{problem, std::move(code), results_[flat.blocks]});
    firstValues_.push_back(values_.size());
    if (bound.blocks <= 0)
      return;
    bound.cycles = results_[flat.cycles];
    auto nextExtent = flat.mapExtents.begin();
    auto takeExtents = [&](size_t count) {
      for (size_t index = 0; index < count; ++index)
        sizes.push_back(results_[*nextExtent++]);
      return std::span(sizes).last(count);
    };
    for (uint32_t position = 0; const FlatLaunchInfo::Argument &argument : flat.arguments) {
      values_.push_back(results_[argument.value]);
      if (argument.kind == KernelArgument::Kind::TensorMap)
        maps.push_back(
            {position, takeExtents(argument.sizeCount), takeExtents(argument.strideCount)});
      ++position;
    }
    bound.maps = std::span(maps).last(flat.mapCount);
  }

  Slot makeSlot(KernelArgument::Kind kind, int64_t value) {
    switch (kind) {
    case KernelArgument::Kind::Scratch:
      return slotIn(take(value));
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
  std::vector<Lifetime> lifetimes_;
  /// Slots, each with the number of its memory.
  std::vector<std::pair<uint32_t, uint32_t>> arenaSlots_;
  uint32_t step_ = 0;
  SizeProgram::Values results_;
  /// The value of each argument of each kernel, and where each kernel's values start.
  std::vector<int64_t> values_;
  std::vector<size_t> firstValues_;
  /// What the launch that is being added has taken.
  int64_t counters_ = 0;
};

/// Gives each temporary of a plan its memory, step by step.
class Temporaries {
public:
  Temporaries(const FlatPlan &plan, const UnrolledPlan &unrolled, Binder &binder)
      : plan_(plan), unrolled_(unrolled), binder_(binder), all_(plan.buffers().size()) {
    for (const UnrolledPlan::Step &step : unrolled.steps)
      for (auto [buffer, offset] : unrolled.placesOf(step))
        if (plan.buffers()[buffer].kind == Plan::Buffer::Kind::Temporary)
          all_[buffer].lastUse = &step;
  }

  void useIn(const UnrolledPlan::Step &step, int reusableInput) {
    if (reusableInput >= 0)
      reuse(step, reusableInput);
    for (auto [buffer, offset] : unrolled_.placesOf(step)) {
      Temporary &own = all_[buffer];
      if (own.memory != kNone)
        binder_.keep(own.memory);
      else if (own.lastUse)
        own.memory = binder_.take(plan_.bytesOf(buffer, unrolled_));
    }
  }

  uint32_t memoryOf(int buffer) const { return all_[buffer].memory; }

private:
  static constexpr uint32_t kNone = -1;
  struct Temporary {
    uint32_t memory = kNone;
    /// Null for another kind of buffer.
    const UnrolledPlan::Step *lastUse = nullptr;
  };

  /// Gives the step's result the memory of its `input`, if nothing else is going to read that.
  void reuse(const UnrolledPlan::Step &step, int input) {
    std::span<const UnrolledPlan::Place> places = unrolled_.placesOf(step);
    UnrolledPlan::Place from = places[input], to = places.back();
    Temporary &old = all_[from.buffer], &result = all_[to.buffer];
    if (old.lastUse == &step && old.memory != kNone && result.lastUse && result.memory == kNone &&
        from.offset == to.offset &&
        binder_.bytesOf(old.memory) == plan_.bytesOf(to.buffer, unrolled_) &&
        std::ranges::count(places, from.buffer, &UnrolledPlan::Place::buffer) == 1)
      result.memory = old.memory;
  }

  const FlatPlan &plan_;
  const UnrolledPlan &unrolled_;
  Binder &binder_;
  std::vector<Temporary> all_;
};

} // namespace

FlatLaunchInfo::FlatLaunchInfo(const LaunchInfo &info, size_t symbolCount)
    : reusableInput(info.reusableInput) {
  SizeProgram::Builder builder(symbolCount);
  blocks = builder.add(info.blocks);
  cycles = builder.add(info.cycles);
  arguments.reserve(info.arguments.size());
  for (const auto &[kind, buffer, value, map] : info.arguments) {
    if (kind != KernelArgument::Kind::TensorMap) {
      arguments.push_back({kind, 0, 0, buffer, builder.add(value)});
      continue;
    }
    auto width = static_cast<int64_t>(byteSize(map.type));
    arguments.push_back({kind, static_cast<uint8_t>(map.sizes.size()),
                         static_cast<uint8_t>(map.strides.size()), buffer,
                         builder.add(map.offset * width)});
    for (const SizeExpr &size : map.sizes)
      mapExtents.push_back(builder.add(size));
    for (const SizeExpr &stride : map.strides)
      mapExtents.push_back(builder.add(stride * width));
    ++mapCount;
  }
  program = builder.finish();
}

void Binding::checkStatus(uint32_t status) const {
  if (status != 0)
    throw Error(status <= failures.size() ? *failures[status - 1] : "a kernel failed");
}

std::shared_ptr<Binding> bindPlan(const FlatPlan &plan, const UnrolledPlan &unrolled,
                                  std::span<const std::shared_ptr<const LoadedKernel>> code,
                                  std::span<const uint64_t> weights) {
  Binder binder(plan.source(), unrolled.problems, code);
  binder.reserve(unrolled.steps);
  Temporaries temporaries(plan, unrolled, binder);
  auto slotOf = [&](int number) -> Slot {
    const FlatPlan::Buffer &buffer = plan.buffers()[number];
    switch (buffer.kind) {
    case Plan::Buffer::Kind::Input:
    case Plan::Buffer::Kind::Output:
      return {Slot::kFirstPort + buffer.port};
    case Plan::Buffer::Kind::Temporary:
      return binder.slotIn(temporaries.memoryOf(number));
    default:
      return {Slot::kZero, weights[number]};
    }
  };
  for (const UnrolledPlan::Step &step : unrolled.steps) {
    std::span<const UnrolledPlan::Place> places = unrolled.placesOf(step);
    temporaries.useIn(step, code[step.problem]->flat.reusableInput);
    auto failures = step.failures ? std::span(*step.failures) : std::span<const std::string>();
    binder.addLaunch(step.problem, failures, [&](int position) {
      Slot slot = slotOf(places[position].buffer);
      slot.offset += places[position].offset;
      return slot;
    });
  }
  return binder.finish();
}

std::shared_ptr<Binding> bindAlone(std::shared_ptr<const Plan> plan, SizedKernelView problem,
                                   std::shared_ptr<const LoadedKernel> code,
                                   std::span<const std::string> failures) {
  Binder binder(std::move(plan), {&problem, 1}, {&code, 1});
  binder.addLaunch(0, failures, [](int position) {
    return Slot{static_cast<uint32_t>(Slot::kFirstPort + position)};
  });
  return binder.finish();
}

} // namespace hotshape
