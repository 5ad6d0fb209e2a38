// The accuracy test and the benchmark.
#include "core/Numbers.h"
#include "hotshape/gemm.h"
#include "runtime/Executor.h"
#include "runtime/Strides.h"

#include <random>

namespace hotshape {
namespace {

/// Multiples of 0.001 in [-1, 1), in the gaps too.
Tensor makeBuffer(const GemmGeometry &geometry, const GemmTrial &trial, GemmMatrix matrix) {
  auto number = static_cast<size_t>(matrix);
  MatrixLayout layout = geometry.layout(matrix);
  if (trial.offsets[number] < 0 || trial.tails[number] < 0)
    throw Error("the offsets and tails of a trial cannot be negative");
  int64_t lastGap = layout.reach() == 0 ? 0 : layout.leadingDimension - layout.length;
  Tensor buffer(geometry.type, {checkedAdd(checkedAdd(trial.offsets[number], trial.tails[number]),
                                           layout.reach() + lastGap)});
  std::mt19937_64 random(3 * trial.seed + number);
  for (int64_t position = 0, count = buffer.size(); position < count; ++position)
    buffer.set(position, static_cast<double>(random() % 2000) / 1000 - 1);
  if (matrix == GemmMatrix::C && trial.beta == 0 && layout.reach() > 0)
    for (int64_t inBatch = 0; inBatch < layout.batch; ++inBatch)
      for (int64_t row = 0; row < geometry.m; ++row)
        for (int64_t column = 0; column < geometry.n; ++column)
          buffer.set(trial.offsets[number] + layout.position(inBatch, row, column), NAN);
  return buffer;
}

/// The three buffers, on the host and on the device.
class TrialBuffers {
public:
  TrialBuffers(const Device &device, const GemmGeometry &geometry, const GemmTrial &trial)
      : trial_(trial) {
    geometry.check();
    for (GemmMatrix matrix : {GemmMatrix::A, GemmMatrix::B, GemmMatrix::C})
      onDevice_.push_back(device.upload(onHost_.emplace_back(makeBuffer(geometry, trial, matrix))));
  }

  GemmArguments onHost() const { return describe(onHost_); }
  GemmArguments onDevice() const { return describe(onDevice_); }

private:
  template <typename Buffers>
  GemmArguments describe(const Buffers &buffers) const {
    return {buffers[0],  buffers[1],        buffers[2],        trial_.alpha,
            trial_.beta, trial_.offsets[0], trial_.offsets[1], trial_.offsets[2]};
  }

  const GemmTrial &trial_;
  std::vector<Tensor> onHost_;
  std::vector<DeviceTensor> onDevice_;
};

} // namespace

GemmAccuracy testGemmAccuracy(const Gemm &gemm, const GemmGeometry &geometry,
                              const GemmTrial &trial) {
  TrialBuffers buffers(gemm.device(), geometry, trial);
  gemm.run(geometry, buffers.onDevice());
  return judgeGemm(geometry, buffers.onHost(), gemm.device().download(buffers.onDevice().c));
}

std::vector<double> benchmarkGemm(const Gemm &gemm, const GemmGeometry &geometry,
                                  const HaltRule &halt, const GemmTrial &trial) {
  TrialBuffers buffers(gemm.device(), geometry, trial);
  GemmArguments arguments = buffers.onDevice();
  for (int heating = 0; heating < CompileOptions().hotCalls; ++heating)
    gemm.run(geometry, arguments);
  gemm.waitUntilSettled();
  std::vector<double> times;
  Clock::time_point start = Clock::now();
  while (halt.wantsMore(std::ssize(times), microsecondsSince(start) * 1e-6)) {
    std::optional<KernelTime> launch = gemm.profile(geometry, arguments, 1);
    times.push_back(launch ? launch->microseconds : 0);
  }
  std::ranges::sort(times);
  return times;
}

} // namespace hotshape
