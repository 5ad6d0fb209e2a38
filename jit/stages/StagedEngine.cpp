#include "jit/stages/StagedEngine.h"

#include "dialects/hs/DataFlowOps.h"
#include "jit/service/CallChecks.h"
#include "runtime/Arena.h"
#include "runtime/Strides.h"

namespace hotshape {

/// The state of one call.
class StagedEngine::Walk {
public:
  Walk(StagedEngine &owner, std::span<const TensorView> inputs, const PlaceOutputs &place,
       const Stream *stream)
      : owner_(owner), place_(place), stream_(stream), sizes_(owner.signature_.solve(inputs)),
        pool_(owner.pools_, [](auto &) { return true; }), slots_(owner.stages_.slotCount) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      checkInputMemory(owner.signature_.inputs[index], inputs[index], memory());
      slots_[index].view = inputs[index];
    }
    // The host may read an input that the caller's stream has yet to write.
    if (stream_)
      owner_.device_.synchronize(*stream_);
  }

  void take(const std::vector<Stages::Step> &steps) {
    for (const Stages::Step &step : steps)
      std::visit([&](const auto &typed) { perform(typed); }, step);
  }

  std::function<void(Engine &, std::span<const TensorView>)> beforeRun;

private:
  struct Slot {
    TensorView view;
    TensorPool::Block block;
  };

  Memory memory() const { return owner_.device_.processor().memory(); }
  Tensor read(size_t slot) const { return owner_.device_.download(slots_[slot].view); }
  bool holds(size_t condition) const { return read(condition).get(0) != 0; }
  bool holds(const SizeExpr &truth) const { return truth.evaluate(sizes_) != 0; }

  std::vector<TensorView> inputsOf(const Stages::Run &run) const {
    std::vector<TensorView> views;
    views.reserve(run.inputs.size() + run.symbols.size());
    for (size_t slot : run.inputs)
      views.push_back(slots_[slot].view);
    for (const std::string &symbol : run.symbols)
      views.push_back({nullptr, ElementType::Bool, {sizes_.at(symbol), 0}, {}, memory()});
    return views;
  }

  std::vector<TensorView> fillSlots(const Stages::Slots &slots, std::span<const Port> ports,
                                    std::vector<Shape> shapes) {
    std::vector<TensorView> views;
    views.reserve(slots.size());
    for (auto [number, port, shape] : llvm::zip(slots, ports, shapes)) {
      Slot &slot = slots_[number] = {{nullptr, port.type, std::move(shape), {}, memory()}, {}};
      pool_.reserve([&] {
        slot.block = pool_->take(owner_.memory_->budget, paddedBytes(bytesOf(slot.view)));
      });
      slot.view.data = slot.block->data();
      views.push_back(slot.view);
    }
    return views;
  }

  void perform(const Stages::Run &run) {
    const Stage &stage = owner_.programs_[run.program];
    std::vector<TensorView> inputs = inputsOf(run);
    if (beforeRun)
      beforeRun(*stage.engine, inputs);
    std::span<const Port> ports = stage.plan.source()->signature.outputs;
    std::vector<Shape> shapes = findShapes(stage);
    std::vector<TensorView> outputs =
        run.endsCall ? place_(shapes) : fillSlots(run.outputs, ports, std::move(shapes));
    stage.engine->call(inputs, outputs, stream_).wait();
  }

  std::vector<Shape> findShapes(const Stage &stage) const {
    try {
      return evaluatePorts(stage.plan.source()->signature.outputs, sizes_);
    } catch (const Error &) {
      stage.plan.unroll(sizes_); // The stage's own checks name the op behind a negative size.
      throw;
    }
  }

  void perform(const Stages::Read &step) {
    sizes_[step.symbol] = hs::checkReadSize(read(step.slot), step.op);
  }

  void perform(const Stages::Pass &pass) {
    std::vector<Slot> passed;
    passed.reserve(pass.from.size());
    for (size_t slot : pass.from)
      passed.push_back(slots_[slot]);
    for (size_t index = 0; index < passed.size(); ++index)
      slots_[pass.to[index]] = std::move(passed[index]);
    for (const auto &[symbol, slot, axis] : pass.axes)
      sizes_[symbol] = slots_[slot].view.shape[axis];
  }

  void perform(const Stages::Release &release) {
    for (size_t slot : release.slots)
      slots_[slot].block = nullptr;
  }

  void perform(const Plan::Check &check) const {
    if (check.condition.holds(sizes_))
      return;
    SizeValues involved;
    for (const std::string &name : (check.condition.lhs - check.condition.rhs).symbols())
      involved.emplace(name, sizes_.at(name));
    throw Error(withSizes(check.message, involved));
  }

  void perform(const Stages::If &branch) {
    bool isTrue = std::visit([&](const auto &which) { return holds(which); }, branch.condition);
    take(isTrue ? branch.whenTrue : branch.whenFalse);
  }

  void perform(const Stages::While &loop) {
    while (holds(loop.condition))
      take(loop.body);
  }

  StagedEngine &owner_;
  const PlaceOutputs &place_;
  const Stream *stream_;
  SizeValues sizes_;
  WorkspacePool<TensorPool>::Lease pool_;
  std::vector<Slot> slots_;
};

namespace {

/// Places the outputs in new tensors in host memory, which it adds to `tensors`.
PlaceOutputs placeOnHost(const Signature &signature, std::vector<Tensor> &tensors) {
  return [&](const std::vector<Shape> &shapes) {
    for (auto [port, shape] : llvm::zip(signature.outputs, shapes))
      tensors.emplace_back(port.type, shape);
    return std::vector<TensorView>(tensors.begin(), tensors.end());
  };
}

} // namespace

StagedEngine::StagedEngine(Signature signature, Stages stages, Device device,
                           const CompileOptions &options)
    : signature_(std::move(signature)), stages_(std::move(stages)), device_(std::move(device)),
      memory_(std::make_shared<ModelMemory>(device_.processor(), options.memoryLimit)) {
  memory_->weights.emplace();
}

void StagedEngine::addStage(const CompiledPlan &compiled, const CompileOptions &options,
                            CompileService::Build build, Journal &journal,
                            std::span<const CatalogEntry> bundled) {
  programs_.push_back({FlatPlan(compiled.plan),
                       std::make_unique<Engine>(compiled, device_.processor(), options,
                                                std::move(build), journal, bundled, memory_)});
}

void StagedEngine::call(std::span<const TensorView> inputs, const PlaceOutputs &place,
                        const Stream *stream) {
  Walk(*this, inputs, place, stream).take(stages_.steps);
}

std::vector<Tensor> StagedEngine::run(std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  call(inputs, placeOnHost(signature_, outputs), nullptr);
  return outputs;
}

std::vector<KernelTime> StagedEngine::profile(std::span<const TensorView> inputs, int repeats) {
  std::vector<KernelTime> times;
  std::vector<Tensor> outputs;
  PlaceOutputs place = placeOnHost(signature_, outputs);
  Walk walk(*this, inputs, place, nullptr);
  walk.beforeRun = [&](Engine &engine, std::span<const TensorView> own) {
    llvm::append_range(times, engine.profile(own, repeats));
  };
  walk.take(stages_.steps);
  return times;
}

// A branch that is never taken never turns hot, so the better of two counts.
std::optional<Tier> StagedEngine::tierOf(const std::vector<Stages::Step> &steps,
                                         const SizeValues &sizes) {
  std::optional<Tier> lowest;
  for (const Stages::Step &step : steps) {
    std::optional<Tier> own;
    if (const auto *run = std::get_if<Stages::Run>(&step)) {
      const Stage &stage = programs_[run->program];
      if (std::optional<SizeValues> foreseen = foreseeSizes(stage.plan, sizes))
        own = stage.engine->tierAt(*foreseen);
    } else if (const auto *branch = std::get_if<Stages::If>(&step)) {
      own = std::max(tierOf(branch->whenTrue, sizes), tierOf(branch->whenFalse, sizes));
    } else if (const auto *loop = std::get_if<Stages::While>(&step)) {
      own = tierOf(loop->body, sizes);
    }
    if (own)
      lowest = std::min(*own, lowest.value_or(*own));
  }
  return lowest;
}

Tier StagedEngine::tierAt(const SizeValues &sizes) {
  return tierOf(stages_.steps, sizes).value_or(Tier::Generic);
}

void StagedEngine::warm(const SizeValues &sizes, Tier tier, bool waits) {
  for (const Stage &stage : programs_)
    if (std::optional<SizeValues> foreseen = foreseeSizes(stage.plan, sizes))
      stage.engine->warm(*foreseen, tier, waits);
}

void StagedEngine::waitUntilSettled() {
  for (const Stage &stage : programs_)
    stage.engine->waitUntilSettled();
}

void StagedEngine::pin(std::optional<Tier> tier) {
  for (const Stage &stage : programs_)
    stage.engine->pin(tier);
}

Statistics StagedEngine::statistics() {
  using S = Statistics;
  // The stages share their journal and their memory, so the first has the totals for those.
  Statistics total = programs_.front().engine->statistics();
  for (const Stage &stage : llvm::drop_begin(programs_)) {
    Statistics own = stage.engine->statistics();
    for (auto count : {&S::calls, &S::genericCalls, &S::specialisedCalls, &S::shapeHits,
                       &S::shapeMisses, &S::boundShapes, &S::evictedShapes, &S::graphReplays,
                       &S::pendingCompiles, &S::waitedCalls})
      total.*count += own.*count;
    total.bindSeconds += own.bindSeconds;
  }
  return total;
}

} // namespace hotshape
