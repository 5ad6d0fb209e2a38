// The ops that walk along an axis: scans, top-k and scatters.
#include "test/e2e/Graphs.h"

namespace hotshape::test {
namespace {

DimensionSizes mn(int64_t m, int64_t n) { return {{"m", m}, {"n", n}}; }

using Serial = ByType;

TEST_P(Serial, Scans) {
  ProgramBuilder b;
  Value x = b.input("x", GetParam(), {"m", "n", 32});
  b.output("sum", b.op("scan", {x}, {{"kind", "sum"}, {"along", 1}}));
  b.output("max", b.op("scan", {x}, {{"kind", "max"}, {"along", -1}, {"reverse", true}}));
  b.output("view", b.op("scan", {transpose(b, x, {2, 0, 1})},
                        {{"kind", "prod"}, {"along", 1}, {"exclusive", true}}));
  Check(b).at(mn(0, 3)).at(mn(2, 0)).at(mn(3, 21));
}

TEST_P(Serial, TopK) {
  ProgramBuilder b;
  Value x = b.input("x", GetParam(), {"m", "n"});
  b.output("three", b.op("top_k", {x}, {{"count", "min(n, 3)"}, {"along", 1}}));
  b.output("sorted", b.op("top_k", {x}, {{"count", "m"}, {"along", 0}, {"smallest", true}}));
  Check(b).at(mn(0, 3)).at(mn(1, 1)).at(mn(8, 70)).at(mn(67, 3));
}

TEST_P(Serial, Scatters) {
  ProgramBuilder b;
  Value x = b.input("x", GetParam(), {2, "n", 4}),
        updates = b.input("updates", GetParam(), {2, "m", 4});
  Value indices = b.input("indices", I32, {2, "m", 4});
  b.output("last", b.op("scatter", {x, indices, updates}, {{"along", 1}}));
  b.output("sum", b.op("scatter", {x, indices, updates}, {{"along", 1}, {"kind", "sum"}}));
  Check(b).at(mn(0, 3)).at(mn(40, 3)).at(mn(5, 90));
}

INSTANTIATE_TEST_SUITE_P(Types, Serial, testing::Values(U8, I64, F16, F32), nameOfType);

// A GPU cuts these lines into chunks of 128, and those again.
TEST(SerialEdges, LongScans) {
  ProgramBuilder b;
  Value x = b.input("x", I32, {"n", "m"});
  b.output("sum", b.op("scan", {x}, {{"kind", "sum"}, {"along", 0}}));
  b.output("rest", b.op("scan", {x},
                        {{"kind", "sum"}, {"along", 0}, {"exclusive", true}, {"reverse", true}}));
  Check(b).at(mn(3, 128)).at(mn(2, 129)).at(mn(1, 128 * 129 + 5));
}

// A GPU merges runs of up to 4096 keys here. The CPU takes a list, a heap, and a sort.
TEST(SerialEdges, LongTopK) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"n"});
  b.input("count", Bool, {"m", 0});
  b.output("y", b.op("top_k", {x}, {{"count", "m"}, {"along", 0}}));
  Check(b).at(mn(32, 257)).at(mn(50, 4200)).at(mn(600, 600));
}

// A GPU sorts only the chunks whose best keys are best. Bytes tie often, also with the padding.
TEST(SerialEdges, TopKOfAFewChunks) {
  Check(oneOp("top_k", U8, {{"m", "n", 2}}, {{"count", "min(n, 20)"}, {"along", 1}}))
      .at(mn(2, 0))
      .at(mn(2, 7))
      .at(mn(1, 700))
      .at(mn(1, 2500));
  Check(oneOp("top_k", I32, {{2, 2051}}, {{"count", 100}, {"along", 1}}))
      .at()
      .on({filled(I32, {2, 2051}, INT32_MIN)});
}

// The last round of a GPU's merges takes all runs of 262,144 keys that are left.
TEST(Large, TopKOfAMillion) {
  Tensor x(F32, {1'000'003});
  for (int64_t position = 0; position < x.size(); ++position)
    x.set(position, static_cast<double>(position * 7919 % 333'331));
  Check(oneOp("top_k", F32, {{"n"}}, {{"count", 40}, {"along", 0}})).on({x});
  Check(oneOp("top_k", F32, {{"n"}}, {{"count", "n"}, {"along", 0}})).on({x});
}

TEST(SerialEdges, ConstantsGoThroughThemAtLoad) {
  ProgramBuilder b;
  Value table = weights(b, F32, {5000});
  Value order = b.op("top_k", {table}, {{"count", 5000}, {"along", 0}});
  Value moved = b.op("scatter", {table, order, table}, {{"along", 0}});
  Value peaks = b.op("scan", {moved}, {{"kind", "max"}, {"along", 0}});
  b.output("y", b.op("add", {b.input("x", F32, {"n", 5000}), peaks}));
  b.output("order", order);
  Check(b).at({{"n", 2}});
}

TEST(SerialEdges, ScansMayLeaveTheElementOutAndRunBackwards) {
  Check(oneOp("scan", F32, {{"n"}},
              {{"kind", "sum"}, {"along", 0}, {"exclusive", true}, {"reverse", true}}))
      .on({f32({4}, {1, 2, 3, 4})}, {f32({4}, {9, 7, 4, 0})});
}

TEST(SerialEdges, TopKPutsNanFirstAndKeepsTheOrderOfEquals) {
  Tensor x = f32({7}, {-0.0, 5, kNan, 0, -kInf, 5, kInf});
  Check(oneOp("top_k", F32, {{"n"}}, {{"count", 6}, {"along", 0}}))
      .on({x}, {i64({6}, {2, 6, 1, 5, 0, 3})})
      .refuses({f32({1}, {0})}, "wants 6 of only n elements");
  Check(oneOp("top_k", F32, {{7}}, {{"count", 7}, {"along", 0}, {"smallest", true}}))
      .on({x}, {i64({7}, {4, 0, 3, 1, 5, 6, 2})});
}

TEST(SerialEdges, TheLastUpdateWinsAndABadIndexIsAnError) {
  ProgramBuilder b;
  b.output("y",
           b.op("scatter",
                {b.input("x", F32, {"n"}), b.input("i", I64, {3}), b.literal(f32({3}, {7, 8, 9}))},
                {{"along", 0}, {"name", "write"}}));
  Check(b)
      .on({f32({3}, {1, 2, 3}), i64({3}, {2, 0, -1})}, {f32({3}, {8, 2, 9})})
      .refuses({f32({2}, {1, 2}), i64({3}, {0, 2, 0})},
               "hs.scatter 'write' has an index out of range")
      .refuses({f32({0}, {}), i64({3}, {0, 0, 0})}, "which is empty");
}

} // namespace
} // namespace hotshape::test
