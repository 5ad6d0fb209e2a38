#include "test/runtime/ToyModel.h"

#include "runtime/Strides.h"
#include "runtime/gpu/GpuProcessor.h"
#include "test/runtime/driver/FakeCuda.h"

namespace hotshape::test {
namespace {

using Argument = KernelArgument::Kind;
using Buffer = Plan::Buffer::Kind;

constexpr int64_t kPerBlock = 16;
enum KernelNumber : uint8_t { kAddOne, kScale, kTwiceOrFail, kAddTwo, kCopy };

template <typename T = float>
T *at(uint64_t slot) {
  return static_cast<T *>(pointerTo(slot));
}

template <typename Body>
void forEachElement(uint64_t count, int64_t first, int64_t end, Body body) {
  for (int64_t index = first * kPerBlock; index < std::min<int64_t>(end * kPerBlock, count);
       ++index)
    body(index);
}

/// 2x, by way of scratch memory. The last block to end puts the counter back.
void twiceOrFail(const uint64_t *slots, int64_t first, int64_t end, void *) {
  forEachElement(slots[2], first, end, [&](int64_t index) {
    at(slots[5])[index] = at(slots[0])[index];
    if (at(slots[0])[index] < 0)
      std::atomic_ref(*at<uint32_t>(slots[3])) = slots[4];
    at(slots[1])[index] = 2 * at(slots[5])[index];
  });
  std::atomic_ref counter(*at<uint32_t>(slots[6]));
  uint32_t ended = counter += end - first, blocks = (slots[2] + kPerBlock - 1) / kPerBlock;
  EXPECT_LE(ended, blocks);
  if (ended == blocks)
    counter = 0;
}

void addOne(const uint64_t *slots, int64_t first, int64_t end, void *) {
  forEachElement(slots[2], first, end,
                 [&](int64_t index) { at(slots[1])[index] = at(slots[0])[index] + 1; });
}

void scale(const uint64_t *slots, int64_t first, int64_t end, void *) {
  forEachElement(slots[3], first, end,
                 [&](int64_t index) { at(slots[2])[index] = at(slots[0])[index] * *at(slots[1]); });
}

void addTwo(const uint64_t *slots, int64_t, int64_t, void *) { *at(slots[1]) = *at(slots[0]) + 2; }

void copyStrided(const uint64_t *slots, int64_t, int64_t, void *) {
  const auto *sizes = reinterpret_cast<const int64_t *>(slots + 2);
  for (int64_t index = 0; index < sizes[0] * sizes[1]; ++index) {
    int64_t from = sizes[4] + index / sizes[1] * sizes[2] + index % sizes[1] * sizes[3];
    EXPECT_TRUE(from >= 0 && from < sizes[5]);
    at(slots[1])[index] = at(slots[0])[from];
  }
}

struct ToyKernel {
  std::string name;
  CpuKernel body;
  size_t symbolCount;
  int bufferCount;
};

const std::array<ToyKernel, 5> kKernels{{{"add_one", addOne, 1, 2},
                                         {"scale", scale, 1, 3},
                                         {"twice_or_fail", twiceOrFail, 1, 2},
                                         {"add_two", addTwo, 0, 2},
                                         {"copy", copyStrided, 6, 2}}};

LaunchInfo describeLaunch(int number, bool isGpu) {
  const ToyKernel &kernel = kKernels.at(number);
  SizeExpr count = kernel.symbolCount == 1 ? SizeExpr::symbol("s0") : 1;
  LaunchInfo info{.blocks = ceilDiv(count, kPerBlock),
                  .sharedBytes = 100 << 10,
                  .cycles = count * 100,
                  .launchesEarly = isGpu && number == kScale};
  for (int buffer = 0; buffer < kernel.bufferCount; ++buffer)
    info.arguments.push_back({Argument::Buffer, buffer});
  for (size_t symbol = 0; symbol < kernel.symbolCount; ++symbol)
    info.arguments.push_back({Argument::Size, 0, SizeExpr::symbol(kernelSymbol(symbol))});
  if (number == kTwiceOrFail)
    info.arguments.insert(info.arguments.end(), {{Argument::Status},
                                                 {Argument::FailureBase},
                                                 {Argument::Scratch, 0, count * 4},
                                                 {Argument::Counters, 0, 1}});
  if (number == kScale && isGpu)
    info.arguments[2] = {Argument::TensorMap, 2, 0,
                         TensorMap{ElementType::F32, 0, {count, 1}, {count * 4}, {32, 1}, 128}};
  return info;
}

std::shared_ptr<const LoadedKernel> load(Processor &processor, const KernelJob &job) {
  const ToyKernel &kernel = kKernels.at(job.kernel);
  LoadedKernel loaded{
      job.variant, describeLaunch(job.kernel, processor.chip().isGpu()),
      std::shared_ptr<void>(std::shared_ptr<void>(), reinterpret_cast<void *>(kernel.body))};
  if (auto *gpu = dynamic_cast<GpuProcessor *>(&processor)) {
    fake::Kernel definition{kernel.body};
    for (const KernelArgument &argument : loaded.info.arguments)
      definition.argumentBytes.push_back(argument.kind == Argument::TensorMap ? 128 : 8);
    fake::defineKernel(kernel.name, definition);
    loaded.function = gpu->loadFunction(std::make_shared<const std::string>(kernel.name), "kernel",
                                        loaded.info.sharedBytes);
  }
  return std::make_shared<const LoadedKernel>(std::move(loaded));
}

CompiledPlan makePlan(SizeRange columnRange) {
  SizeExpr rows = SizeExpr::symbol("rows"), columns = SizeExpr::symbol("columns");
  SizeExpr count = rows * columns;
  Plan plan;
  plan.signature = {{{"rows", {0, 1 << 20}}, {"columns", columnRange}},
                    {{"x", ElementType::F32, {rows, columns}}},
                    {{"y", ElementType::F32, {rows, columns}}}};
  for (const ToyKernel &kernel : kKernels) {
    ProblemShape problem{.n = kernel.symbolCount > 0 ? SizeExpr::symbol("s0") : 1,
                         .symbolCount = kernel.symbolCount};
    problem.spans = {problem.n};
    plan.kernels.push_back({kernel.name, "", problem});
  }
  plan.buffers = {{Buffer::Input, 0, count * 4},     {Buffer::Temporary, 0, count * 4},
                  {Buffer::Temporary, 0, count * 4}, {Buffer::Output, 0, count * 4},
                  {Buffer::Constant, 0, 4},          {Buffer::Temporary, 0, 4},
                  {Buffer::Prepared, 0, 4}};
  plan.prepare = {{kAddTwo, {4, 5}, 1}, {kAddTwo, {5, 6}, 1}};
  std::vector<Plan::Step> steps{Plan::Launch{kTwiceOrFail, {0, 1}, 1, {count}, {"x is negative"}},
                                Plan::Launch{kAddOne, {1, 2}, 1, {count}},
                                Plan::Launch{kScale, {2, 6, 3}, 2, {count}}};
  using Relation = SizeCondition::Relation;
  plan.steps = {Plan::Check{{columns, Relation::AtMost, 100'000}, "too wide"},
                Plan::Select{{{{{rows, Relation::AtMost, 12}}, steps},
                              {{{14, Relation::AtMost, rows}}, steps}},
                             "no case fits"}};
  return {std::make_shared<const Plan>(plan),
          {Tensor::fromValues(ElementType::F32, {}, {-1})},
          {kCopy}};
}

thread_local int64_t allocations = 0;

} // namespace

ToyModel::ToyModel(const std::string &target, CompileOptions options, Hook hook, SizeRange columns)
    : device_(Device::open(target)),
      journal_({.log = [this](LogLevel level, const std::string &message) {
        std::scoped_lock lock(mutex_);
        if (level == LogLevel::Warning)
          warnings_.push_back(message);
      }}) {
  auto build = [this, hook = std::move(hook)](std::span<KernelJob *const> jobs) {
    for (KernelJob *job : jobs) {
      if (hook)
        hook(*job);
      job->loaded = load(device_.processor(), *job);
      ++journal_.kernelsCompiled;
    }
  };
  engine_ =
      std::make_unique<Engine>(makePlan(columns), device_.processor(), options, build, journal_);
}

Tensor ToyModel::input(int64_t rows, int64_t columns, int seed) {
  Tensor tensor(ElementType::F32, {rows, columns});
  for (int64_t index = 0; index < rows * columns; ++index)
    tensor.data<float>()[index] = static_cast<float>(index + seed);
  return tensor;
}

std::vector<double> ToyModel::expected(const TensorView &input) {
  std::vector<double> values = Tensor::copyOf(input).toValues();
  for (double &value : values)
    value = 6 * value + 3;
  return values;
}

void ToyModel::check(int64_t rows, int64_t columns, int seed) {
  Tensor x = input(rows, columns, seed);
  std::vector<Tensor> outputs = engine_->run({{x}});
  EXPECT_EQ(outputs.at(0).shape(), x.shape());
  EXPECT_EQ(outputs.at(0).toValues(), expected(x));
}

std::vector<std::string> ToyModel::warnings() {
  std::scoped_lock lock(mutex_);
  return warnings_;
}

bool isSpecialised(const KernelJob &job) {
  return !job.variant.facts.empty() && tierOf(job.variant) == Tier::Specialised;
}

int64_t countAllocations(const std::function<void()> &work) {
  int64_t before = allocations;
  work();
  return allocations - before;
}

} // namespace hotshape::test

// The sanitizers bring their own, and then nothing is counted.
#if !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)
void *operator new(size_t bytes) {
  ++hotshape::test::allocations;
  return std::malloc(bytes);
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }
#endif
