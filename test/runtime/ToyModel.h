// A plan that is built by hand, with C++ functions for kernels, so that the runtime and the service
// are tested without the compiler.
#pragma once

#include "jit/service/Engine.h"

#include <gmock/gmock.h>

namespace hotshape::test {

/// `y = 6 * x + 3` for `x` of f32[rows, columns], in three launches and through two temporaries.
/// The factor is prepared from a constant. It fails if an element is negative, or if rows is 13.
class ToyModel {
public:
  /// Called before each kernel is "compiled". It may block or throw.
  using Hook = std::function<void(const KernelJob &)>;

  explicit ToyModel(const std::string &target, CompileOptions options = {}, Hook hook = {},
                    SizeRange columns = {});

  Engine &engine() { return *engine_; }
  const Device &device() const { return device_; }
  /// Runs on host memory, and compares.
  void check(int64_t rows, int64_t columns, int seed = 0);
  std::vector<std::string> warnings();

  static Tensor input(int64_t rows, int64_t columns, int seed = 0);
  static std::vector<double> expected(const TensorView &input);
  static SizeValues sizes(int64_t rows, int64_t columns) {
    return {{"rows", rows}, {"columns", columns}};
  }

private:
  Device device_;
  std::mutex mutex_;
  std::vector<std::string> warnings_;
  Journal journal_;
  std::unique_ptr<Engine> engine_;
};

/// Whether a job is for exactly one size.
bool isSpecialised(const KernelJob &job);

/// Counts this thread's calls of `operator new` while `work` runs.
int64_t countAllocations(const std::function<void()> &work);

inline auto throwsError(const std::string &part) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(part));
}

} // namespace hotshape::test
