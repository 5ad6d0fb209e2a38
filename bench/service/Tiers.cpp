#include "bench/service/Measure.h"

namespace hotshape::bench {
namespace {

using namespace test;

/// The median time of each tier. They take turns, so that drift touches both alike.
std::pair<double, double> timeTiers(const Model &model, const Request &request) {
  std::array<std::vector<double>, 2> times;
  for (int round = 0; round < 6; ++round) {
    model.pin(round % 2 == 0 ? Tier::Generic : Tier::Specialised);
    request.runOn(model);
    times.at(round % 2).push_back(request.steadyTime(model));
  }
  model.pin(std::nullopt);
  return {median(times[0]), median(times[1])};
}

void measureModel(const std::filesystem::path &file, const Settings &settings) {
  Program program = Program::load(file);
  Model model = Model::compile(program, settings.options());
  // The first call of all wakes the threads and the device.
  Request(program, model, sizesFor(program, 2, 16)).runOn(model);
  std::vector<std::pair<int64_t, int64_t>> shapes{{1, 32}, {3, 45}, {8, 128}, {5, 201}};
  if (model.device().info().target != "cpu")
    shapes.insert(shapes.end(), {{32, 256}, {17, 77}});
  for (auto [batch, length] : shapes) {
    DimensionSizes sizes = sizesFor(program, batch, length);
    Request request(program, model, sizes);
    model.waitUntilSettled();
    double bindsBefore = model.statistics().bindSeconds;
    double first = request.time(model);
    double bind = (model.statistics().bindSeconds - bindsBefore) * 1e6;
    auto [generic, specialised] = timeTiers(model, request);
    std::printf("| %s | %s | %.0f | %.0f | %.0f | %.0f | %.2f | %.2f |\n", file.stem().c_str(),
                describe(sizes).c_str(), bind, first, generic, specialised,
                first / (1.5 * specialised + 1000), generic / specialised);
  }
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
  std::puts(
      "| Model | Shape | Bind, µs | First call, µs | Generic, µs | Specialised, µs | First / "
      "(1.5 × specialised + 1 ms) | Generic / specialised |\n|---|---|--:|--:|--:|--:|--:|--:|");
  for (const std::filesystem::path &file : settings.models)
    measureModel(file, settings);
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
  std::puts("| Work | Shape | Generic, µs | Specialised, µs | Ratio |\n|---|---|--:|--:|--:|");
  double logSum = 0;
  std::vector<SmallCase> cases = smallCases();
  for (const auto &[name, program, sizes] : cases) {
    Model model = Model::compile(program, settings.options());
    Request request(program, model, sizes);
    // Kernel time, since on a GPU the wait for a launch would hide all else.
    auto timeKernels = [&](Tier tier) {
      model.pin(tier);
      double sum = 0;
      for (const KernelTime &launch : model.profile(request.inputs, 201))
        sum += launch.microseconds;
      return sum;
    };
    double generic = timeKernels(Tier::Generic), specialised = timeKernels(Tier::Specialised);
    logSum += std::log(generic / specialised);
    std::printf("| %s | %s | %.2f | %.2f | %.2f |\n", name.c_str(), describe(sizes).c_str(),
                generic, specialised, generic / specialised);
  }
  std::printf("\nGeometric mean %.2f.\n", std::exp(logSum / static_cast<double>(cases.size())));
}

} // namespace hotshape::bench
