// Ops that rearrange elements, shape arithmetic, and select_module.
#include "test/e2e/Graphs.h"

namespace hotshape::test {
namespace {

DimensionSizes mn(int64_t m, int64_t n) { return {{"m", m}, {"n", n}}; }

using Views = ByType;

TEST_P(Views, EachOnItsOwn) {
  ProgramBuilder b;
  Value x = b.input("x", GetParam(), {"m", 6, "n"});
  b.output("transpose", transpose(b, x, {2, 0, 1}));
  b.output("reshape", reshape(b, x, {"2 * n", "3 * m"}));
  b.output("broadcast", b.op("broadcast", {x}, {{"shape", {2, "m", 6, "n"}}}));
  b.output("slice", b.op("slice", {x},
                         {{"starts", {"m - 1", 1, 0}},
                          {"steps", {-1, 2, 3}},
                          {"shape", {"m", 3, "(n + 2) floordiv 3"}}}));
  b.output("pad", b.op("pad", {x}, {{"before", {0, 2, "m"}}, {"after", {1, 0, 3}}, {"fill", 1}}));
  b.output("concat", b.op("concat", {x, b.input("y", GetParam(), {"m", 6, 1}), x}, {{"along", 2}}));
  Check(b).at(mn(0, 4)).at(mn(3, 0)).at(mn(5, 35));
}

TEST_P(Views, Gathers) {
  ProgramBuilder b;
  Value x = b.input("x", GetParam(), {7, "n", 5});
  b.output("rows", b.op("gather", {x, b.input("rows", I64, {2, "m"})}, {{"along", 0}}));
  b.output("middle", b.op("gather", {x, b.input("middle", I32, {})}, {{"along", 1}}));
  b.output("last", b.op("gather", {x, b.literal(i64({3}, {4, -5, 2}))}, {{"along", -1}}));
  b.output("elements",
           b.op("gather_elements", {x, b.input("elements", I32, {6, "m", 5})}, {{"along", 1}}));
  Check(b).at(mn(0, 2)).at(mn(9, 18));
}

INSTANTIATE_TEST_SUITE_P(Types, Views, testing::Values(Bool, F16, F32, I64), nameOfType);

TEST(ViewChains, PassThroughElementwiseOps) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"m", 4, "n"});
  Value mixed = reshape(b, transpose(b, b.op("exp", {x}), {2, 1, 0}), {"2 * m", "2 * n"});
  Value padded = b.op("pad", {mixed}, {{"before", {1, 1}}, {"fill", -kInf}});
  Value shifted = b.op("slice", {b.op("sigmoid", {padded})}, {{"shape", {"2 * m", "2 * n"}}});
  b.output("y", b.op("concat", {b.op("add", {shifted, mixed}), mixed}, {{"along", 0}}));
  Check(b).at(mn(1, 1)).at(mn(7, 10));
}

TEST(ViewChains, FeedProductsAndReductions) {
  ProgramBuilder b;
  Value table = weights(b, F32, {50, 16});
  Value rows = b.op("gather", {table, b.input("ids", I64, {"m"})}, {{"along", 0}});
  Value wide = b.op("concat", {rows, b.input("extra", F32, {"m", "n"})}, {{"along", 1}});
  Value padded = b.op("pad", {wide}, {{"after", {2, 0}}, {"fill", 0.5}});
  b.output("gram", b.op("dot", {padded, transpose(b, wide, {1, 0})}));
  b.output("normal", normalize(b, "layer", wide, {1}));
  Check(b).at(mn(13, 0)).at(mn(13, 5));
}

TEST(Bitcast, KeepsEveryBit) {
  for (auto [bits, real] : {std::pair(U16, F16), {I16, BF16}, {I32, F32}, {U64, F64}}) {
    ProgramBuilder b;
    Value number = b.op("bitcast", {b.input("x", bits, {"n"})}, {{"type", real}});
    b.output("back", b.op("bitcast", {number}, {{"type", bits}}));
    b.output("number", number);
    // Among them are a subnormal and NaNs with payloads, which the simulator loses in bf16.
    bool hasNans = real != BF16;
    Tensor x = tensor(bits, {5}, {0, 1, 0x7c01, hasNans ? 0x1p64 : 2, hasNans ? -2.0 : 3});
    Tensor one = tensor(real, {1}, {1});
    Check(b).on({x}, {x, Tensor::copyOf({x.data(), real, {5}})}).on({{one.data(), bits, {1}}});
  }
  EXPECT_THAT([] { oneOp("bitcast", F32, {{2}}, {{"type", I64}}); }, failsWith("of one width"));
}

TEST(ShapeArithmetic, GivesTensors) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"m", "n"});
  Value shape = b.op("shape_of", {x});
  Value sizes = b.op("sizes", {}, {{"values", {"m * n", "max(m, n) + 1"}}, {"shape", {2}}});
  b.output("sum", b.op("add", {shape, sizes}));
  Value columns = b.op("gather", {shape, b.literal(i64({}, {1}))}, {{"along", 0}});
  Value ramp = b.op("iota", {}, {{"along", 1}, {"shape", {"m", "n"}}, {"type", F32}});
  b.output("ramp", b.op("div", {ramp, convert(b, columns, F32)}));
  Check(b).on({Tensor::generate(F32, {2, 4})},
              {i64({2}, {10, 9}), f32({2, 4}, {0, 0.25, 0.5, 0.75, 0, 0.25, 0.5, 0.75})});
}

Module addScaling(const ProgramBuilder &b, const std::string &name, const Size &length,
                  double factor) {
  Module sub = b.addModule(name);
  Value x = sub.input("x", F32, {length});
  sub.output("scaled", sub.op("mul", {x, scalar(sub, F32, factor)}));
  sub.output("same", x);
  return sub;
}

TEST(SelectModule, TakesTheFirstThatFits) {
  ProgramBuilder b;
  Module bounded = addScaling(b, "bounded", "length", 100);
  bounded.bound("length", {1, 3});
  std::vector<Module> submodules = {addScaling(b, "two", 2, 10), bounded,
                                    addScaling(b, "late", 3, 0)};
  Value results =
      b.selectModule(submodules, {b.op("neg", {b.input("x", F32, {"n"})})}, {{"n"}, {"n"}});
  auto element = [&](int index) { return b.op("get_tuple_elem", {results}, {{"index", index}}); };
  b.output("y", b.op("add", {element(0), element(1)}));
  Check(b)
      .refuses({filled(F32, {4}, 1)}, "hs.select_module")
      .on({filled(F32, {2}, 1)}, {filled(F32, {2}, -11)})
      .on({filled(F32, {3}, 1)}, {filled(F32, {3}, -101)});
}

TEST(SelectModule, PreferredSizesChangeNoResult) {
  ProgramBuilder b;
  b.bound("n", {1, 4096, {1, 8}});
  b.output("y", relu(b, b.op("dot", {b.input("x", F32, {"n", 8}), weights(b, F32, {8, 5})})));
  Check(b).at({{"n", 1}}).at({{"n", 7}}).at({{"n", 8}});
}

} // namespace
} // namespace hotshape::test
