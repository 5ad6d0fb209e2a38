#include "test/e2e/Graphs.h"

namespace hotshape::test {
namespace {

DimensionSizes abc(int64_t a, int64_t b, int64_t c) { return {{"a", a}, {"b", b}, {"c", c}}; }

class OverAxes : public testing::TestWithParam<Shape> {};

TEST_P(OverAxes, SumsAndNormalises) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"a", "b", "c"});
  b.output("sum", reduce(b, "sum", x, GetParam()));
  b.output("layer", normalize(b, "layer", x, GetParam()));
  Check(b).at(abc(3, 0, 2)).at(abc(1, 1, 1)).at(abc(5, 37, 70));
}

INSTANTIATE_TEST_SUITE_P(Reduction, OverAxes,
                         testing::Values(Shape{0}, Shape{1}, Shape{-1}, Shape{0, 1}, Shape{0, 2},
                                         Shape{1, 2}, Shape{0, 1, 2}));

class AlongAxis : public testing::TestWithParam<int> {};

TEST_P(AlongAxis, SoftmaxAndArgmin) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"a", "b", "c"});
  b.output("softmax", b.op("softmax", {x}, {{"along", GetParam()}}));
  b.output("log", b.op("softmax", {x}, {{"along", GetParam()}, {"log", true}}));
  b.output("argmin", b.op("argmin", {x}, {{"along", GetParam()}}));
  Check(b).at(abc(1, 1, 1)).at(abc(9, 33, 65));
}

INSTANTIATE_TEST_SUITE_P(Reduction, AlongAxis, testing::Values(0, 1, 2));

using Reduce = ByType;

TEST_P(Reduce, EveryKind) {
  ProgramBuilder b;
  Value x = b.input("x", GetParam(), {3, "n"});
  for (std::string kind : {"min", "max", "sum", "mean", "prod"})
    if (GetParam() != Bool || kind == "min" || kind == "max")
      b.output(kind, reduce(b, kind, x, {1}));
  Check(b).at({{"n", 0}}).at({{"n", 3}}).at({{"n", 301}});
}

TEST_P(Reduce, Argmax) {
  Check(oneOp("argmax", GetParam(), {{3, "n"}}, {{"along", 1}, {"select_last_index", true}}))
      .at({{"n", 301}});
}

INSTANTIATE_TEST_SUITE_P(Types, Reduce,
                         testing::Values(Bool, I8, U8, I32, U64, F16, BF16, F32, F64), nameOfType);

using Rows = ByType;

TEST_P(Rows, NormaliseWithFusedNeighbours) {
  ElementType type = GetParam();
  ProgramBuilder b;
  Value sum = b.op("add", {b.input("x", type, {"m", "n"}), b.input("skip", type, {"m", "n"})});
  b.output("sum", sum);
  b.output("rms", b.op("mul", {normalize(b, "rms", sum, {1}), b.input("gain", type, {"n"})}));
  b.output("softmax", b.op("softmax", {sum}, {{"along", 1}}));
  Check(b).at({{"m", 7}, {"n", 384}}).at({{"m", 2}, {"n", 20011}});
}

INSTANTIATE_TEST_SUITE_P(Types, Rows, testing::Values(F16, BF16, F32, F64), nameOfType);

TEST(Reductions, OfLongColumnsAndWholeTensors) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"n", 3});
  b.output("columns", reduce(b, "mean", b.op("exp", {x}), {0}));
  b.output("all", reduce(b, "sum", b.op("mul", {x, x}), {0, 1}));
  Check(b).at({{"n", 50001}});
}

TEST(Reductions, RevisitOneRowWhoseBoundOnlyFusionKnows) {
  ProgramBuilder b;
  Value start =
      b.op("slice", {b.input("x", F32, {"n"})},
           {{"starts", Shape{0}}, {"steps", Shape{1}}, {"shape", std::vector<Size>{"min(n, 4)"}}});
  b.output("y", b.op("softmax", {b.op("scan", {start}, {{"kind", "sum"}, {"along", 0}})},
                     {{"along", 0}}));
  Check(b).at({{"n", 3}}).at({{"n", 9}});
}

TEST(Reductions, FeedEachOther) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"m", "n"});
  Value centred = b.op("sub", {x, reduce(b, "mean", x, {1})});
  Value spread = reduce(b, "max", b.op("abs", {centred}), {0});
  b.output("y", b.op("div", {centred, spread}));
  Check(b).at({{"m", 11}, {"n", 29}});
}

} // namespace
} // namespace hotshape::test
