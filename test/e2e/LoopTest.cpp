// hs.loop, whose number of steps is known only at call time.
#include "test/e2e/Graphs.h"

namespace hotshape::test {
namespace {

TEST(Loops, CarryValuesAndStackOutputs) {
  Check check(R"(
    !row = !hs.tensor<[n], f32>
    !rows = !hs.tensor<[t, n], f32>
    func.func @main(%first: !row, %x: !rows) -> (!row, !row, !rows) {
      %zero = hs.literal dense<0.0> : tensor<f32>
      %zeros = hs.broadcast %zero : !hs.tensor<[], f32> -> !row
      %a, %b, %all = hs.loop carrying(%first, %zeros) over(%x) : (!row, !row, !rows) -> (!row, !row, !rows) {
      ^step(%newer: !row, %older: !row, %row: !row):
        %sum = hs.add %older, %row : !row
        hs.yield %sum, %newer, %sum : !row, !row, !row
      }
      return %a, %b, %all : !row, !row, !rows
    })");
  check.on({f32({1}, {100}), f32({3, 1}, {1, 2, 4})},
           {f32({1}, {5}), f32({1}, {102}), f32({3, 1}, {1, 102, 5})});
  check.at({{"t", 0}, {"n", 3}}).at({{"t", 2}, {"n", 0}}).at({{"t", 6}, {"n", 37}});
}

TEST(Loops, TheBuilderMakesThem) {
  ProgramBuilder b;
  Value first = b.input("first", F32, {"n"}), x = b.input("x", F32, {"t", "n"});
  Value two = scalar(b, F32, 2);
  std::optional<Value> inner;
  auto results = b.loop({first}, {x}, [&](const std::vector<Value> &given) {
    inner = b.op("add", {b.op("mul", {given[0], two}), given[1]});
    return std::vector{*inner, given[0]};
  });
  EXPECT_THAT([&] { b.op("neg", {*inner}); }, failsWith("after that body has ended"));
  auto changesType = [&](const std::vector<Value> &given) {
    inner = convert(b, given[0], F16);
    return std::vector{*inner};
  };
  EXPECT_THAT([&] { b.loop({first}, {x}, changesType); }, failsWith("hs.loop"));
  EXPECT_THAT([&] { inner->shape(); }, failsWith("after that body has ended"));
  b.output("last", results.at(0));
  b.output("earlier", results.at(1));
  Check(b).on({f32({1}, {1}), f32({2, 1}, {10, 100})}, {f32({1}, {124}), f32({2, 1}, {1, 12})});
}

TEST(Loops, UseWeightsAndValuesFromOutside) {
  Check(R"(
    !state = !hs.tensor<[b, 16], f16>
    !states = !hs.tensor<[t, b, 16], f16>
    !weights = !hs.tensor<[16, 16], f16>
    func.func @main(%x: !states, %bias: !state) -> !states {
      %w = hs.literal dense<0.0625> : tensor<16x16xf16>
      %columns = hs.iota along 1 : !weights
      %varied = hs.sin %columns : !weights
      %scaled = hs.mul %w, %varied : !weights
      %shift = hs.exp %bias : !state
      %last, %all = hs.loop carrying(%shift) over(%x) : (!state, !states) -> (!state, !states) {
      ^step(%h: !state, %row: !state):
        %mixed = hs.dot %h, %scaled : (!state, !weights) -> !state
        %sum = hs.add %mixed, %row : !state
        %shifted = hs.sub %sum, %shift : !state
        %next = hs.tanh %shifted : !state
        hs.yield %next, %next : !state, !state
      }
      return %all : !states
    })")
      .at({{"t", 1}, {"b", 1}})
      .at({{"t", 5}, {"b", 3}});
}

TEST(Loops, NestAndTakeConstants) {
  Check(R"(
    !one = !hs.tensor<[], i32>
    !pair = !hs.tensor<[2], i32>
    func.func @main(%x: !hs.tensor<[t, n], i32>) -> (!pair, !hs.tensor<[t, 2], i32>) {
      %start = hs.literal dense<[1, 2]> : tensor<2xi32>
      %last, %all = hs.loop carrying(%start) over(%x) : (!pair, !hs.tensor<[t, n], i32>) -> (!pair, !hs.tensor<[t, 2], i32>) {
      ^outer(%total: !pair, %row: !hs.tensor<[n], i32>):
        %inner = hs.loop carrying(%total) over(%row) : (!pair, !hs.tensor<[n], i32>) -> !pair {
        ^step(%sum: !pair, %element: !one):
          %both = hs.broadcast %element : !one -> !pair
          %product = hs.mul %both, %total : !pair
          %next = hs.add %sum, %product : !pair
          hs.yield %next : !pair
        }
        hs.yield %inner, %start : !pair, !pair
      }
      return %last, %all : !pair, !hs.tensor<[t, 2], i32>
    })")
      .at({{"t", 0}, {"n", 2}})
      .at({{"t", 3}, {"n", 0}})
      .at({{"t", 3}, {"n", 3}});
}

} // namespace
} // namespace hotshape::test
