// What the benchmarks of the JIT service share. Each prints a Markdown table.
#pragma once

#include "test/e2e/Graphs.h"

namespace hotshape::bench {

struct Settings {
  std::string target = "auto";
  std::vector<std::filesystem::path> models;

  /// With no disk cache.
  CompileOptions options() const { return {.target = target, .cache = {.enabled = false}}; }
};

void measureTiers(const Settings &settings);
void measureBinds(const Settings &settings);
void measureStalls(const Settings &settings);
void measureSmallShapes(const Settings &settings);
void measureStartUp(const Settings &settings);
/// What `measureStartUp` runs in a new process.
void measureFirstResult(const Settings &settings);
void measureCompileTime(const Settings &settings);
void measureOverhead(const Settings &settings);
void measureMemoryGrowth(const Settings &settings);

double microsecondsOf(const std::function<void()> &work);
/// What the first call at a shape may take, in µs.
inline double firstCallBound(double steady) { return 1.5 * steady + 1000; }
double median(std::vector<double> values);
/// A line of /proc/self/status, such as "VmRSS", in MB.
double megabytesOf(const std::string &field);

/// A dimension whose name holds "batch" gets `batch`, and any other `length`.
DimensionSizes sizesFor(const Program &program, int64_t batch, int64_t length);
std::string describe(const DimensionSizes &sizes);

/// Inputs and outputs for one shape, in the device's memory.
class Request {
public:
  Request(const Program &program, const Model &model, const DimensionSizes &sizes);

  void runOn(const Model &model) const { model.run(inputs, outputs); }
  /// Wall time until the result is ready.
  double time(const Model &model) const {
    return microsecondsOf([&] { runOn(model); });
  }
  /// The median over about a twentieth of a second, and at least five calls.
  double steadyTime(const Model &model) const;

  std::vector<TensorView> inputs, outputs;

private:
  std::vector<DeviceTensor> memory_;
};

} // namespace hotshape::bench
