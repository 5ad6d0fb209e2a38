#include "runtime/Weights.h"

#include "runtime/Arena.h"
#include "runtime/Strides.h"

namespace hotshape {
namespace {

using Kind = Plan::Buffer::Kind;

int64_t fixedBytes(const Plan::Buffer &buffer) { return buffer.bytes.evaluate(SizeValues{}); }

void prepare(const std::shared_ptr<const Plan> &plan, std::span<const Tensor> constants,
             std::span<const uint64_t> kept, Processor &processor, const ExecutorContext &context,
             const Weights::FindCode &findCode) {
  std::map<int, const Plan::Launch *> lastUse;
  for (const Plan::Launch &launch : plan->prepare)
    for (int buffer : launch.buffers)
      lastUse[buffer] = &launch;

  std::map<int, std::shared_ptr<void>> passing;
  auto viewOf = [&](int number) -> TensorView {
    const Plan::Buffer &buffer = plan->buffers[number];
    if (kept[number] == 0 && buffer.kind == Kind::Constant)
      return constants[buffer.index];
    int64_t bytes = fixedBytes(buffer);
    if (kept[number] == 0 && !passing.contains(number))
      passing[number] = context.budget.allocate(paddedBytes(bytes));
    void *data = kept[number] != 0 ? pointerTo(kept[number]) : passing[number].get();
    return {data, ElementType::U8, {bytes}, {}, processor.memory()};
  };

  std::unique_ptr<Executor> executor = processor.createExecutor(context);
  for (const Plan::Launch &launch : plan->prepare) {
    std::vector<TensorView> views;
    views.reserve(launch.buffers.size());
    for (int buffer : launch.buffers)
      views.push_back(viewOf(buffer));
    SizedKernel problem = sizeKernel(launch, {});
    executor->run(
        bindAlone(plan, problem, findCode(problem), launch.failures),
        {std::span(views).first(launch.readCount), std::span(views).subspan(launch.readCount)});
    for (int buffer : launch.buffers)
      if (lastUse[buffer] == &launch)
        passing.erase(buffer);
  }
}

} // namespace

Weights::Weights(const std::shared_ptr<const Plan> &plan, std::span<const Tensor> constants,
                 Processor &processor, const ExecutorContext &context, const FindCode &findCode)
    : addresses_(plan->buffers.size()) {
  Arena arena;
  std::map<int, int64_t> offsets;
  forEachBuffer(plan->steps, [&](int number) {
    const Plan::Buffer &buffer = plan->buffers[number];
    if ((buffer.kind == Kind::Constant || buffer.kind == Kind::Prepared) &&
        !offsets.contains(number))
      offsets[number] = arena.take(fixedBytes(buffer));
  });
  bytes_ = arena.bytes();
  if (bytes_ > 0)
    memory_ = context.budget.allocate(bytes_);
  for (auto [number, offset] : offsets) {
    addresses_[number] = addressOf(memory_.get()) + offset;
    if (const Plan::Buffer &buffer = plan->buffers[number]; buffer.kind == Kind::Constant)
      processor.upload(pointerTo(addresses_[number]), constants[buffer.index].data(),
                       static_cast<int64_t>(constants[buffer.index].bytes()));
  }
  prepare(plan, constants, addresses_, processor, context, findCode);
}

} // namespace hotshape
