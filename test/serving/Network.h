#pragma once

#include "test/e2e/Graphs.h"

#include <fstream>

namespace hotshape::test {

/// A dense layer and a softmax, for `x` of f32[batch, 64]. The weights take 64 KiB.
inline Program network(uint64_t seed = 1, int64_t maxBatch = 4096) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"batch", 64});
  b.bound("batch", {1, maxBatch});
  Value hidden = b.op("tanh", {b.op("dot", {x, weights(b, F32, {64, 256}, seed)})});
  b.output("y", b.op("softmax", {hidden}, {{"along", 1}}));
  return b.build();
}

inline bool answersRightly(const Model &model, const Program &program, int64_t batch = 3) {
  Tensor x = Tensor::generate(F32, {batch, 64}, batch);
  return compare(model.run({x}).at(0), program.evaluate({x}).at(0)).agrees;
}

inline std::string readBytes(const std::filesystem::path &file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void writeBytes(const std::filesystem::path &file, const std::string &bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
}

/// Gives each test a folder, and options with an empty cache of its own and a log to look into.
class Serving : public testing::Test {
protected:
  Serving() {
    std::filesystem::create_directories(folder);
    options.cache = {.directory = folder / "cache"};
    options.log = [this](LogLevel, const std::string &message) { log += message + "\n"; };
  }

  // The % is one that LLVM's temporary files would replace.
  std::filesystem::path folder =
      scratchFolder() / "100% é" / testing::UnitTest::GetInstance()->current_test_info()->name();
  CompileOptions options{optionsForTargets().front().target};
  /// To be read while nothing compiles.
  std::string log;
};

} // namespace hotshape::test
