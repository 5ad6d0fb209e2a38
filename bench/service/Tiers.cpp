#include "bench/service/Measure.h"

#include <sys/resource.h>

namespace hotshape::bench {
namespace {

using namespace test;

/// The median time of each tier. They take turns, so that drift touches both alike.
std::pair<double, double> timeTiers(const Model &model, const std::function<double()> &time) {
  std::array<std::vector<double>, 2> times;
  for (int round = 0; round < 6; ++round) {
    model.pin(round % 2 == 0 ? Tier::Generic : Tier::Specialised);
    times.at(round % 2).push_back(time());
  }
  model.pin(std::nullopt);
  return {median(times[0]), median(times[1])};
}

std::pair<double, double> timeCalls(const Model &model, const Request &request) {
  return timeTiers(model, [&] {
    request.runOn(model);
    return request.steadyTime(model);
  });
}

/// On a GPU the wait for a small call's launch hides nearly all of this.
std::pair<double, double> timeKernels(const Model &model, const Request &request) {
  return timeTiers(model, [&] {
    double sum = 0;
    for (const KernelTime &launch : model.profile(request.inputs, 201))
      sum += launch.microseconds;
    return sum;
  });
}

int64_t countPageFaults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

/// The time of a call, and how much of that went into binding.
std::pair<double, double> timeWithBind(const Model &model, const Request &request) {
  double before = model.statistics().bindSeconds;
  double call = request.time(model);
  return {call, (model.statistics().bindSeconds - before) * 1e6};
}

void measureFirstCalls(const std::filesystem::path &file, const Settings &settings) {
  Program program = Program::load(file);
  Model model = Model::compile(program, settings.options());
  std::vector<std::pair<int64_t, int64_t>> shapes{{2, 16}, {1, 32}, {3, 45}, {8, 128}, {5, 201}};
  if (model.device().info().target != "cpu")
    shapes.insert(shapes.end(), {{32, 256}, {17, 77}});
  for (auto [batch, length] : shapes) {
    DimensionSizes sizes = sizesFor(program, batch, length);
    Request request(program, model, sizes);
    model.waitUntilSettled();
    int64_t workspaceBefore = model.statistics().workspaceBytes;
    int64_t faultsBefore = countPageFaults();
    auto [first, bind] = timeWithBind(model, request);
    int64_t faults = countPageFaults() - faultsBefore;
    double second = request.time(model);
    int64_t workspace = model.statistics().workspaceBytes;
    auto [generic, specialised] = timeCalls(model, request);
    std::printf("| %s | %s | %.0f | %ld | %.0f | %.0f | %.0f | %.0f | %.0f | %.2f | %.2f |\n",
                file.stem().c_str(), describe(sizes).c_str(), bind, faults,
                static_cast<double>(workspace > workspaceBefore ? workspace : 0) / 1e6, first,
                second, generic, specialised, first / firstCallBound(specialised),
                generic / specialised);
  }
}

void measureColdBinds(const std::filesystem::path &file, const Settings &settings) {
  constexpr size_t kMoreThanAnyCache = 256 << 20;
  Program program = Program::load(file);
  Model model = Model::compile(program, settings.options());
  std::vector<char> sweep(kMoreThanAnyCache);
  std::vector<double> binds;
  for (int64_t batch = 1; batch <= 9; ++batch) {
    Request request(program, model, sizesFor(program, batch, 13 * batch));
    model.waitUntilSettled();
    for (size_t line = 0; line < sweep.size(); line += 64)
      static_cast<volatile char &>(sweep[line]) = static_cast<char>(sweep[line] + 1);
    binds.push_back(timeWithBind(model, request).second);
  }
  std::printf("| %s | %.0f | %.0f |\n", file.stem().c_str(), median(binds),
              std::ranges::max(binds));
}

struct SmallCase {
  std::string name;
  Program program;
  DimensionSizes sizes;
};

std::vector<SmallCase> smallCases() {
  Program dot = oneOp("dot", F32, {{"m", "k"}, {"k", "n"}});
  Program batched = oneOp("dot", F32, {{"b", "m", "m"}, {"b", "m", "m"}});
  ProgramBuilder convolution, turn;
  convolution.output("y", convolution.op("convolution",
                                         {convolution.input("x", F32, {"n", 8, "s", "s"}),
                                          weights(convolution, F32, {16, 8, 3, 3})},
                                         {{"pads", {1, 1, 1, 1}}}));
  turn.output("y", transpose(turn, turn.input("x", F32, {"a", "b", "c"}), {2, 0, 1}));
  return {{"dot", dot, {{"m", 81}, {"n", 71}, {"k", 58}}},
          {"dot", dot, {{"m", 5}, {"n", 24}, {"k", 300}}},
          {"batched dot", batched, {{"b", 64}, {"m", 7}}},
          {"convolution", convolution.build(), {{"n", 2}, {"s", 9}}},
          {"softmax", oneOp("softmax", F32, {{"m", "n"}}, {{"along", 1}}), {{"m", 200}, {"n", 10}}},
          {"sum",
           oneOp("reduce", F32, {{"m", "n"}}, {{"kind", "sum"}, {"over", Shape{1}}}),
           {{"m", 500}, {"n", 6}}},
          {"bias", oneOp("add", F32, {{"m", "n"}, {"n"}}), {{"m", 1000}, {"n", 3}}},
          {"transpose", turn.build(), {{"a", 20}, {"b", 30}, {"c", 3}}}};
}

} // namespace

void measureTiers(const Settings &settings) {
  std::puts("| Model | Shape | Bind, µs (at most 200) | Page faults | Workspace grows to, MB | "
            "First call, µs | "
            "Second call, µs | Generic, µs | Specialised, µs | First / (1.5 × specialised + 1 ms) "
            "(at most 1) | Generic / specialised (1 to 1.3) |\n"
            "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
  for (const std::filesystem::path &file : settings.models)
    measureFirstCalls(file, settings);
  std::puts("\n| Workspace, MB | Allocating, µs | Freeing, µs |\n|--:|--:|--:|");
  for (int64_t megabytes : {4, 16, 64, 256}) {
    Device device = Device::open(settings.target);
    std::optional<DeviceTensor> memory;
    double taking = microsecondsOf([&] { memory = device.allocate(F32, {megabytes * 250'000}); });
    std::printf("| %ld | %.0f | %.0f |\n", megabytes, taking,
                microsecondsOf([&] { memory.reset(); }));
  }
}

void measureBinds(const Settings &settings) {
  std::puts("| Model | Median bind after flushing the caches, µs | Longest, µs (at most 200) |\n"
            "|---|--:|--:|");
  for (const std::filesystem::path &file : settings.models)
    measureColdBinds(file, settings);
}

void measureStalls(const Settings &settings) {
  std::puts("| Model | Meanwhile | Seconds | Calls | Median, µs | Mean, µs | 99th percentile, µs | "
            "Longest, µs |\n"
            "|---|---|--:|--:|--:|--:|--:|--:|");
  for (const std::filesystem::path &file : settings.models) {
    Program program = Program::load(file);
    Model model = Model::compile(program, settings.options());
    Request request(program, model, sizesFor(program, 1, 32));
    model.wait(sizesFor(program, 1, 32));
    model.waitUntilSettled();
    request.steadyTime(model);
    auto callWhile = [&](const char *meanwhile, const std::function<bool(double)> &goesOn) {
      std::vector<double> times;
      double spent = 0;
      while (times.empty() || goesOn(spent))
        spent += times.emplace_back(request.time(model));
      std::ranges::sort(times);
      std::printf("| %s | %s | %.1f | %zu | %.0f | %.0f | %.0f | %.0f |\n", file.stem().c_str(),
                  meanwhile, spent / 1e6, times.size(), median(times), spent / times.size(),
                  times[times.size() * 99 / 100], times.back());
    };
    callWhile("nothing", [](double spent) { return spent < 1e6; });
    model.warm({sizesFor(program, 7, 53)});
    callWhile("another shape compiles",
              [&](double) { return model.statistics().pendingCompiles > 0; });
  }
}

void measureSmallShapes(const Settings &settings) {
  std::puts("| Work | Shape | Generic kernels, µs | Specialised, µs | Ratio | Generic call, µs | "
            "Specialised, µs | Ratio |\n|---|---|--:|--:|--:|--:|--:|--:|");
  double kernelLogs = 0, callLogs = 0;
  std::string variants;
  std::vector<SmallCase> cases = smallCases();
  for (const auto &[name, program, sizes] : cases) {
    Model model = Model::compile(program, settings.options());
    Request request(program, model, sizes);
    auto [generic, specialised] = timeKernels(model, request);
    auto [genericCall, specialisedCall] = timeCalls(model, request);
    kernelLogs += std::log(generic / specialised);
    callLogs += std::log(genericCall / specialisedCall);
    std::printf("| %s | %s | %.2f | %.2f | %.2f | %.2f | %.2f | %.2f |\n", name.c_str(),
                describe(sizes).c_str(), generic, specialised, generic / specialised, genericCall,
                specialisedCall, genericCall / specialisedCall);
    for (Tier tier : {Tier::Generic, Tier::Specialised}) {
      model.pin(tier);
      for (const KernelTime &launch : model.profile(request.inputs, 1))
        variants += "- " + launch.kernel + ", " + std::to_string(launch.blocks) +
                    " blocks: " + launch.variant + "\n";
    }
  }
  Program least = oneOp("add", F32, {{"n"}, {"n"}});
  Model model = Model::compile(least, settings.options());
  auto count = static_cast<double>(cases.size());
  std::printf("\nGeometric means: %.2f for kernels (at least 1.2), and %.2f for whole calls. A "
              "kernel of one element takes %.2f µs.\n\n%s",
              std::exp(kernelLogs / count), std::exp(callLogs / count),
              timeKernels(model, Request(least, model, {{"n", 1}})).second, variants.c_str());
}

} // namespace hotshape::bench
