// On the CPU, a result may take the memory of an input that is read for the last time.
#include "test/e2e/Graphs.h"

namespace hotshape::test {
namespace {

constexpr int64_t kWidth = 72;

Value project(const ProgramBuilder &b, const Value &x, int64_t from, int64_t to, uint64_t seed) {
  return b.op("dot", {x, weights(b, F32, {from, to}, seed)});
}

/// Each layer adds to `wide` what `branch` makes of it.
Program residualLayers(const std::function<Value(const ProgramBuilder &, const Value &)> &branch) {
  ProgramBuilder b;
  Value wide = project(b, b.input("x", F32, {"n", 4}), 4, kWidth, 1);
  for (int layer = 0; layer < 2; ++layer)
    wide = b.op("tanh", {b.op("add", {branch(b, wide), wide})});
  b.output("y", project(b, wide, kWidth, 4, 2));
  return b.build();
}

Value bottleneck(const ProgramBuilder &b, const Value &x) {
  return project(b, relu(b, project(b, x, kWidth, 8, 3)), 8, kWidth, 4);
}

TEST(ReusedMemory, AResidualIsOverwritten) {
  constexpr int64_t kRows = 1000, kWideBytes = kRows * kWidth * 4;
  Program program = residualLayers(bottleneck);
  Check(program).at({{"n", 1}}).at({{"n", 37}}).at({{"n", kRows}});
  CompileOptions options{.target = "cpu"};
  options.cache.enabled = false;
  Model model = Model::compile(program, options);
  model.run({Tensor::generate(F32, {kRows, 4})});
  EXPECT_GE(model.statistics().workspaceBytes, kWideBytes);
  EXPECT_LT(model.statistics().workspaceBytes, kWideBytes * 3 / 2);
}

TEST(ReusedMemory, AResidualThatIsAlsoAFactorIsKept) {
  Check(residualLayers([](auto &b, auto &x) {
    return project(b, x, kWidth, kWidth, 3);
  })).at({{"n", 37}});
}

TEST(ReusedMemory, AnInputThatIsAlsoReadTransposedIsKept) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"n", "n"}), square = b.op("dot", {x, transpose(b, x, {1, 0})});
  square = b.op("dot", {square, x});
  Value mixed = b.op("tanh", {b.op("sub", {square, transpose(b, square, {1, 0})})});
  b.output("y", b.op("dot", {mixed, mixed}));
  Check(b).at({{"n", 3}}).at({{"n", 40}});
}

} // namespace
} // namespace hotshape::test
