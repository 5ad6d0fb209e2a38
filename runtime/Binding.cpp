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

  Arena &arena() { return arena_; }

  void reserve(std::span<const UnrolledPlan::Step> steps) {
    size_t slots = 0;
    for (const UnrolledPlan::Step &step : steps)
      slots += binding_->kernels[step.problem].code->flat.arguments.size();
    binding_->launches.reserve(steps.size());
    binding_->slots.reserve(slots);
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
  SizeProgram::Values results_;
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

Slot placeBuffer(const FlatPlan &plan, int number, std::span<const Temporary> temporaries,
                 std::span<const uint64_t> weights) {
  const FlatPlan::Buffer &buffer = plan.buffers()[number];
  switch (buffer.kind) {
  case Plan::Buffer::Kind::Input:
  case Plan::Buffer::Kind::Output:
    return {Slot::kFirstPort + buffer.port};
  case Plan::Buffer::Kind::Temporary:
    return {Slot::kArena, static_cast<uint64_t>(temporaries[number].offset)};
  default:
    return {Slot::kZero, weights[number]};
  }
}

} // namespace

FlatLaunchInfo::FlatLaunchInfo(const LaunchInfo &info, size_t symbolCount) {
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
  std::vector<Temporary> temporaries(plan.buffers().size());
  for (const UnrolledPlan::Step &step : unrolled.steps)
    for (auto [buffer, offset] : unrolled.placesOf(step))
      if (plan.buffers()[buffer].kind == Plan::Buffer::Kind::Temporary)
        temporaries[buffer].lastUse = &step;

  for (const UnrolledPlan::Step &step : unrolled.steps) {
    std::span<const UnrolledPlan::Place> places = unrolled.placesOf(step);
    for (auto [buffer, offset] : places)
      if (Temporary &own = temporaries[buffer]; own.lastUse && own.offset == Temporary::kAbsent) {
        own.bytes = plan.bytesOf(buffer, unrolled);
        own.offset = binder.arena().take(own.bytes);
      }
    auto failures = step.failures ? std::span(*step.failures) : std::span<const std::string>();
    binder.addLaunch(step.problem, failures, [&](int position) {
      Slot slot = placeBuffer(plan, places[position].buffer, temporaries, weights);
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
