// Sizes at which the CPU's heuristics take each of their paths. Other targets run them too.
#include "test/e2e/Graphs.h"

namespace hotshape::test {
namespace {

DimensionSizes mnk(int64_t m, int64_t n, int64_t k) { return {{"m", m}, {"n", n}, {"k", k}}; }

Program product(ElementType type, bool turnsLhs, bool turnsRhs) {
  ProgramBuilder b;
  auto operand = [&](const char *name, bool turned, const Size &rows, const Size &columns) {
    return turned ? transpose(b, b.input(name, type, {columns, rows}), {1, 0})
                  : b.input(name, type, {rows, columns});
  };
  Value c = b.op("dot", {operand("a", turnsLhs, "m", "k"), operand("b", turnsRhs, "k", "n")});
  b.output("c", b.op("add", {c, b.input("skip", type, {"m", "n"})}));
  return b.build();
}

TEST(CpuProducts, RunVectorsAlongK) {
  Check(product(F32, false, false)).at(mnk(21, 3, 77)).at(mnk(9, 1, 9001));
  Check(product(F16, false, true)).at(mnk(7, 37, 50)).at(mnk(1, 21, 4500));
}

TEST(CpuProducts, RunVectorsAlongM) {
  Check(product(F32, true, false)).at(mnk(150, 1, 33)).at(mnk(301, 5, 70));
}

TEST(CpuProducts, CopyATurnedLhsInGroups) { Check(product(F64, true, true)).at(mnk(203, 9, 101)); }

TEST(CpuProducts, StreamAWideRhsPastFewRows) {
  Check(product(F32, false, false)).at(mnk(13, 1100, 41)).at(mnk(100, 131, 70));
}

TEST(CpuProducts, WriteAnOuterProductInWideBlocks) {
  Check(product(F32, false, true)).at(mnk(7, 9001, 2));
}

TEST(CpuProducts, SplitALongSum) { Check(product(F32, false, true)).at(mnk(19, 12, 7001)); }

TEST(CpuProducts, FitTheLastStripToItsRows) {
  ProgramBuilder b;
  b.output("y", b.op("dot", {b.input("x", F32, {"m", 600}), weights(b, F32, {600, 70})}));
  Check(b).at({{"m", 26}}).at({{"m", 29}});
}

TEST(CpuProducts, FitTheLastPanelToItsColumns) {
  Check(product(F32, false, false)).at(mnk(13, 100, 300)).at(mnk(40, 113, 9));
}

TEST(CpuProducts, CopyManyShortRunsOfK) {
  Check(oneOp("convolution", F16, {{1, 2, "m", 3}, {70, 2, 600, 1}}, {{"pads", {1, 0, 1, 0}}}))
      .at({{"m", 601}});
}

TEST(CpuAttention, CarriesItsSoftmaxAcrossStepsOfKeys) {
  const std::vector<std::vector<Size>> shapes = {
      {2, "m", 20}, {2, "n", 20}, {2, "n", 19}, {2, "m", "n"}};
  Check check(oneOp("attention", F32, shapes, {{"scale", 2.0}}));
  check.at({{"m", 35}, {"n", 261}});

  // One query sees no key at all, and the next none in the first step.
  constexpr int64_t kKeys = 140;
  Tensor mask = filled(F32, {2, 3, kKeys}, 0);
  for (int64_t position = 0; position < 2 * kKeys - 5; ++position)
    mask.set(position, -kInf);
  check.on({Tensor::generate(F32, {2, 3, 20}, 1), Tensor::generate(F32, {2, kKeys, 20}, 2),
            Tensor::generate(F32, {2, kKeys, 19}, 3), mask});
}

TEST(CpuLayouts, KeepChannelsLastThroughAPixelShuffle) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"m", 9, "n", 3});
  Value phases = b.op("convolution", {x, weights(b, F32, {4 * 17, 9, 1, 1})});
  phases = transpose(b, reshape(b, phases, {"m", 2, 2, 17, "n", 3}), {0, 3, 4, 1, 5, 2});
  Value grown = reshape(b, phases, {"m", 17, "2 * n", 6});
  b.output("y", b.op("convolution", {grown, weights(b, F32, {5, 17, 2, 2})}));
  b.output("flat", reshape(b, grown, {"m", 1, 17, "12 * n", 1}));
  Check(b).at({{"m", 2}, {"n", 5}});
}

TEST(CpuReductions, StreamWideRows) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"m", "k", "n"});
  b.output("argmax", b.op("argmax", {x}, {{"along", 1}}));
  b.output("any", reduce(b, "max", b.op("greater", {x, scalar(b, F32, 0.9)}), {1}));
  b.output("softmax", b.op("softmax", {x}, {{"along", 1}}));
  Check(b).at(mnk(1, 231, 301)).at(mnk(2, 3701, 18));
}

TEST(CpuReductions, TakeAGroupNormChannelByChannel) {
  ProgramBuilder b;
  Value x =
      b.op("convolution", {b.input("x", F32, {"m", 9, "n", 5}), weights(b, F32, {24, 9, 1, 1})});
  x = b.op("add", {x, scalar(b, F32, 40)});
  Value groups = normalize(b, "layer", reshape(b, x, {"m", 4, "30 * n"}), {2});
  b.output("y", reshape(b, b.op("mul", {groups, scalar(b, F32, 3)}), {"m", 24, "n", 5}));
  Check(b).at({{"m", 2}, {"n", 7}}).at({{"m", 1}, {"n", 1}});
}

TEST(CpuReductions, ShareOutOneLongRow) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {1, "k"});
  b.output("softmax", b.op("softmax", {x}, {{"along", 1}}));
  b.output("norm", normalize(b, "layer", x, {1}));
  Check(b).at({{"k", 200001}}).at({{"k", 3}});
}

TEST(CpuReductions, PrefetchPastTheLastRow) {
  Check(oneOp("softmax", F32, {{"m", "k"}}, {{"along", 1}})).at({{"m", 130}, {"k", 1101}});
}

} // namespace
} // namespace hotshape::test
