#include "jit/store/Validation.h"

#include <set>

namespace hotshape {
namespace {

using Kind = Plan::Buffer::Kind;

void require(bool holds, const char *fault) {
  if (!holds)
    throw Error(std::string("malformed contents: ") + fault);
}

bool isIndexOf(int64_t index, const auto &list) { return index >= 0 && index < std::ssize(list); }

void validateSignature(const Signature &signature) {
  std::set<std::string, std::less<>> given;
  for (const Port &input : signature.inputs)
    for (const SizeExpr &size : input.shape)
      if (auto name = size.asSymbol())
        given.emplace(*name);
  for (const Dimension &dimension : signature.dimensions)
    require(given.erase(dimension.name) == 1, "a dimension is the size of no input");
  require(given.empty(), "an input's size is no dimension");
}

void validateBuffer(const CompiledPlan &compiled, const Plan::Buffer &buffer) {
  const Signature &signature = compiled.plan->signature;
  if (buffer.kind == Kind::Input || buffer.kind == Kind::Output)
    require(
        isIndexOf(buffer.index, buffer.kind == Kind::Input ? signature.inputs : signature.outputs),
        "a buffer stands for an input or output that the plan lacks");
  if (buffer.kind == Kind::Constant)
    require(isIndexOf(buffer.index, compiled.constants) &&
                buffer.bytes == static_cast<int64_t>(compiled.constants[buffer.index].bytes()),
            "a buffer stands for a constant that the plan lacks");
}

void validateBufferNumber(const Plan &plan, int buffer) {
  require(isIndexOf(buffer, plan.buffers), "a step names a buffer that the plan lacks");
}

void validateLaunch(const Plan &plan, const Plan::Launch &launch) {
  require(launch.sizes.size() == kernelOf(plan, launch.kernel).problem.symbolCount,
          "a launch has the wrong number of sizes");
  require(isIndexOf(launch.readCount, launch.buffers) &&
              (!launch.onlyPads || launch.buffers.size() == 2),
          "a launch has the wrong number of buffers");
  for (int buffer : launch.buffers)
    validateBufferNumber(plan, buffer);
}

/// For each kernel, the fewest buffers that a launch gives it.
std::vector<int> countBuffers(const CompiledPlan &compiled) {
  const Plan &plan = *compiled.plan;
  std::vector<int> counts(plan.kernels.size(), std::numeric_limits<int>::max());
  auto count = [&](const Plan::Launch &launch) {
    counts[launch.kernel] = std::min<int>(counts[launch.kernel], std::ssize(launch.buffers));
  };
  forEachLaunch(plan.steps, count);
  std::ranges::for_each(plan.prepare, count);
  for (int kernel : compiled.copyKernels)
    if (kernel != -1)
      count({.kernel = kernel, .buffers = {0, 1}});
  return counts;
}

} // namespace

const Plan::Kernel &kernelOf(const Plan &plan, int kernel) {
  require(isIndexOf(kernel, plan.kernels), "the plan lacks a kernel that is named");
  return plan.kernels[kernel];
}

void validatePlan(const CompiledPlan &compiled) {
  const Plan &plan = *compiled.plan;
  validateSignature(plan.signature);
  for (const Plan::Buffer &buffer : plan.buffers)
    validateBuffer(compiled, buffer);
  for (const Plan::Launch &launch : plan.prepare)
    validateLaunch(plan, launch);
  forEachStep(plan.steps, [&](const Plan::Step &step) {
    if (const auto *launch = std::get_if<Plan::Launch>(&step))
      validateLaunch(plan, *launch);
    if (const auto *alias = std::get_if<Plan::Alias>(&step))
      for (int buffer : {alias->buffer, alias->target})
        validateBufferNumber(plan, buffer);
  });
  require(compiled.copyKernels.empty() ||
              compiled.copyKernels.size() == plan.signature.inputs.size(),
          "the kernels that copy inputs do not match the inputs");
  for (int kernel : compiled.copyKernels)
    if (kernel != -1)
      kernelOf(plan, kernel);
}

void validateCode(const CompiledPlan &compiled, std::span<const CatalogEntry> entries) {
  std::vector<int> bufferCounts = countBuffers(compiled);
  for (const auto &[role, sizes, job] : entries) {
    require(role != KernelRole::Specialised ||
                sizes.size() == kernelOf(*compiled.plan, job->kernel).problem.symbolCount,
            "a kernel's code has the wrong number of sizes");
    const LaunchInfo &info = job->image->info;
    auto isGiven = [&](int buffer) { return buffer >= 0 && buffer < bufferCounts[job->kernel]; };
    require((info.reusableInput == -1 || isGiven(info.reusableInput)) &&
                std::ranges::all_of(info.arguments, isGiven, &KernelArgument::buffer),
            "a kernel's code takes a buffer that its launch lacks");
  }
}

} // namespace hotshape
