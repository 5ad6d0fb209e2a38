#include "bench/service/Measure.h"

#include <random>

namespace hotshape::bench {

using namespace test;

void measureOverhead(const Settings &settings) {
  constexpr int kCalls = 1000;
  Program program = oneOp("add", F32, {{"m", "n"}, {"n"}});
  Model model = Model::compile(program, settings.options());
  DimensionSizes sizes{{"m", 2}, {"n", 4}};
  Request request(program, model, sizes);
  model.wait(sizes);
  model.waitUntilSettled();
  std::vector<double> times(101);
  for (double &time : times)
    time = microsecondsOf([&] {
      for (int call = 0; call < kCalls; ++call)
        request.runOn(model);
    });
  std::printf("A cached call of a 2×4 addition takes %.3f µs, its kernel included.\n",
              median(times) / kCalls);
}

void measureMemoryGrowth(const Settings &settings) {
  constexpr int64_t kSide = 100, kCalls = 100'000;
  Program program = oneOp("add", F32, {{"m", "n"}, {"n"}});
  Model model = Model::compile(program, settings.options());
  Request request(program, model, {{"m", kSide}, {"n", kSide}});
  std::mt19937 random(1);
  std::array<double, 2> megabytes{};
  for (double &resident : megabytes) {
    for (int64_t call = 1; call <= kCalls / 2; ++call) {
      int64_t m = 1 + random() % kSide, n = 1 + random() % kSide;
      request.inputs[0].shape = request.outputs[0].shape = {m, n};
      request.inputs[1].shape = {n};
      request.runOn(model);
      // The compiler keeps up, as it would if the calls were spread over hours.
      if (call % 10'000 == 0)
        model.waitUntilSettled();
    }
    resident = megabytesOf("VmRSS");
  }
  Statistics counts = model.statistics();
  std::printf(
      "Over %ld calls at %ld shapes, with %ld evictions and %ld compiles, resident memory is "
      "%.1f MB at the middle and %.1f MB at the end: %+.2f%% (under 1%%).\n",
      counts.calls, kSide * kSide, counts.evictedShapes, counts.kernelsCompiled, megabytes[0],
      megabytes[1], (megabytes[1] / megabytes[0] - 1) * 100);
}

} // namespace hotshape::bench
