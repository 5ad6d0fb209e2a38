#include "hotshape/model.h"

#include "hotshape/bundle.h"
#include "jit/compile/Targets.h"
#include "jit/program/ProgramIr.h"
#include "jit/service/CallChecks.h"
#include "jit/store/Bundle.h"
#include "runtime/Strides.h"

#include <set>

namespace hotshape {

/// Has an engine, or for the target `ref` a program.
class Model::Impl {
public:
  explicit Impl(const CompileOptions &options)
      : device(Device::open(options.target, options.device)), journal(options) {
    if (options.memoryLimit < 0)
      throw Error("memoryLimit cannot be " + std::to_string(options.memoryLimit));
    if (!device.note().empty())
      journal.log.warn("the target auto " + device.note());
    if (device.info().target != "ref")
      compiler.emplace(device.processor().chip(), options, journal);
  }

  void start(const Program &program, const CompileOptions &options) {
    if (compiler)
      return start({compiler->compilePlan(program)}, options);
    reference = program;
    describe(program.ir()->signature());
  }

  void start(const Bundle::Code &code, const CompileOptions &options) {
    auto build = buildAndLoad(*compiler, device.processor(), code.compiled.plan);
    engine.emplace(code.compiled, device.processor(), options, build, journal, code.kernels);
    describe(code.compiled.plan->signature);
  }

  /// Returns why the bundle's code is of no use, if it is not.
  std::optional<std::string> start(const Bundle &bundle, const CompileOptions &options) {
    if (auto obstacle = bundle.findObstacle(device.processor().chip()))
      return obstacle;
    Bundle::Code code = bundle.codeFor(device.processor().chip());
    try {
      start(code, options);
    } catch (const Error &error) {
      if (std::ranges::none_of(code.kernels, [](const CatalogEntry &entry) {
            return entry.job->state == KernelJob::State::Failed;
          }))
        throw;
      return std::string("the bundle's code does not load: ") + error.what();
    }
    KernelJobs jobs = jobsOf(code.kernels);
    journal.kernelsFromBundle = std::ssize(std::set(jobs.begin(), jobs.end()));
    return std::nullopt;
  }

  std::vector<Tensor> evaluate(std::span<const TensorView> arguments) {
    signature.solve(arguments);
    for (size_t index = 0; index < arguments.size(); ++index)
      checkInputMemory(signature.inputs[index], arguments[index], Memory::Host);
    ++referenceCalls;
    return reference->evaluate({arguments.begin(), arguments.end()});
  }

  Call call(std::span<const TensorView> arguments, std::span<const TensorView> places,
            const Stream *stream) {
    if (engine)
      return engine->call(arguments, places, stream);
    checkOutputs(signature, evaluatePorts(signature.outputs, signature.solve(arguments)), places,
                 Memory::Host);
    std::vector<Tensor> results = evaluate(arguments);
    for (size_t index = 0; index < results.size(); ++index)
      scatterElements(results[index].data(), places[index]);
    return {};
  }

  Device device;
  Journal journal;
  Signature signature;
  std::vector<TensorInfo> inputs, outputs;
  std::map<std::string, DimensionRange> dimensions;
  std::optional<Program> reference;
  std::atomic<int64_t> referenceCalls = 0;
  std::optional<Compiler> compiler;
  std::optional<Engine> engine;

private:
  void describe(const Signature &ports) {
    signature = ports;
    inputs = describePorts(ports.inputs);
    outputs = describePorts(ports.outputs);
    dimensions = describeDimensions(ports.dimensions);
  }
};

Model Model::compile(const Program &program, const CompileOptions &options) {
  auto impl = std::make_shared<Impl>(options);
  impl->start(program, options);
  return Model(impl);
}

Model Model::load(const std::filesystem::path &file, const CompileOptions &options) {
  if (!isBundle(file))
    return compile(Program::load(file), options);
  Bundle bundle(file);
  auto impl = std::make_shared<Impl>(options);
  // The bundle's code was made with its own schedules, and the dumps come from compiling.
  if (impl->compiler && options.schedules.empty() && options.dumpDirectory.empty()) {
    CompileOptions own = options;
    own.schedules = bundle.schedules();
    std::optional<std::string> obstacle = impl->start(bundle, own);
    if (!obstacle)
      return Model(impl);
    if (!options.allowCompiling)
      throw Error(*obstacle + ", and compiling is forbidden");
    impl->journal.log.warn(*obstacle + ", so the program inside it is compiled");
  }
  impl->start(bundle.program(), options);
  return Model(impl);
}

const std::vector<TensorInfo> &Model::inputs() const { return impl_->inputs; }
const std::vector<TensorInfo> &Model::outputs() const { return impl_->outputs; }
const std::map<std::string, DimensionRange> &Model::dimensions() const { return impl_->dimensions; }
const Device &Model::device() const { return impl_->device; }

DimensionSizes Model::dimensionsOf(std::span<const TensorView> inputs) const {
  SizeValues sizes = impl_->signature.solve(inputs);
  return {sizes.begin(), sizes.end()};
}

std::vector<Shape> Model::outputShapes(const DimensionSizes &sizes) const {
  return evaluatePorts(impl_->signature.outputs, checkSizes(impl_->signature, sizes));
}

std::vector<Tensor> Model::run(const std::vector<TensorView> &inputs) const {
  return impl_->engine ? impl_->engine->run(inputs) : impl_->evaluate(inputs);
}

std::vector<Tensor> Model::runByName(const NamedInputs &inputs) const {
  std::string names;
  for (const TensorInfo &input : impl_->inputs)
    names += (names.empty() ? "; it takes '" : ", '") + input.name + "'";
  for (const auto &[name, view] : inputs)
    if (std::ranges::count(impl_->inputs, name, &TensorInfo::name) == 0)
      throw Error(("the program has no input '" + name + "'").append(names));
  std::vector<TensorView> ordered;
  for (const TensorInfo &input : impl_->inputs) {
    if (!inputs.contains(input.name))
      throw Error("input '" + input.name + "' is missing: it expects " + input.typeString());
    ordered.push_back(inputs.at(input.name));
  }
  return run(ordered);
}

void Model::run(std::span<const TensorView> inputs, std::span<const TensorView> outputs) const {
  impl_->call(inputs, outputs, nullptr);
}

Call Model::enqueue(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
                    const Stream &stream) const {
  return impl_->call(inputs, outputs, &stream);
}

Tier Model::tierOf(const DimensionSizes &sizes) const {
  SizeValues checked = checkSizes(impl_->signature, sizes);
  return impl_->engine ? impl_->engine->tierAt(checked) : Tier::Generic;
}

void Model::warm(const std::vector<DimensionSizes> &shapes, Tier tier) const {
  for (const DimensionSizes &sizes : shapes)
    if (SizeValues checked = checkSizes(impl_->signature, sizes); impl_->engine)
      impl_->engine->warm(checked, tier, /*waits=*/false);
}

void Model::wait(const DimensionSizes &sizes, Tier tier) const {
  if (SizeValues checked = checkSizes(impl_->signature, sizes); impl_->engine)
    impl_->engine->warm(checked, tier, /*waits=*/true);
}

void Model::waitUntilSettled() const {
  if (impl_->engine)
    impl_->engine->waitUntilSettled();
}

void Model::pin(std::optional<Tier> tier) const {
  if (impl_->engine)
    impl_->engine->pin(tier);
}

Statistics Model::statistics() const {
  if (impl_->engine)
    return impl_->engine->statistics();
  int64_t calls = impl_->referenceCalls;
  return {.calls = calls, .genericCalls = calls};
}

std::vector<KernelTime> Model::profile(const std::vector<TensorView> &inputs, int repeats) const {
  if (!impl_->engine)
    throw Error("the target ref has no kernels to profile");
  return impl_->engine->profile(inputs, repeats);
}

void Model::startTrace() const { impl_->journal.trace.start(); }

void Model::stopTrace(const std::filesystem::path &file) const { impl_->journal.trace.stop(file); }

} // namespace hotshape
