// Behaviour that users of MIGraphX rely on, each case from text and from the builder.
#include "test/support/Harness.h"

#include <random>

namespace hotshape::test {
namespace {

const std::vector<double> kScores = {1.2255,  1.6834,  -2.0305, -0.3221, 0.4701, 0.2583,
                                     0.7545,  2.5758,  -1.6849, 0.0928,  0.9022, -0.8765,
                                     -0.4090, 0.9301,  2.0724,  -1.5706, 0.4867, -0.1493,
                                     0.6957,  -0.2179, 0.7142,  0.7177,  0.0183, 1.3497};

/// Replaces each `$key` in the text.
std::string fillIn(std::string text, const std::map<std::string, std::string> &values) {
  for (const auto &[key, value] : values)
    for (size_t at = 0; (at = text.find("$" + key, at)) != std::string::npos;)
      text.replace(at, key.size() + 1, value);
  return text;
}

/// The text of a literal of rank 3.
std::string literalText(const Tensor &values) {
  const Shape &shape = values.shape();
  std::string text;
  for (int64_t position = 0; position < values.size(); ++position) {
    bool newRow = position % shape[2] == 0, newMatrix = position % (shape[1] * shape[2]) == 0;
    text += position == 0 ? "[[[" : newMatrix ? "]], [[" : newRow ? "], [" : ", ";
    text += std::to_string(values.get(position));
  }
  return "hs.literal dense<" + text + "]]]> : tensor<2x3x4xf32>";
}

struct ArgmaxCase {
  int axis;
  std::string resultType;
  Tensor positions;
};

class Argmax : public testing::TestWithParam<ArgmaxCase> {
protected:
  Tensor scores = f32({2, 3, 4}, kScores);
  std::map<std::string, std::string> parts = {{"axis", std::to_string(GetParam().axis)},
                                              {"result", GetParam().resultType},
                                              {"literal", literalText(scores)}};
};

TEST_P(Argmax, OfALiteral) {
  ProgramBuilder b;
  b.output("y", b.op("argmax", {b.literal(scores)}, {{"along", GetParam().axis}}));
  Check(b).on({}, {GetParam().positions});
  Check(fillIn(R"(func.func @main() -> $result {
    %x = $literal
    %y = hs.argmax %x along $axis : !hs.tensor<[2, 3, 4], f32> -> $result
    return %y : $result
  })",
               parts))
      .on({}, {GetParam().positions});
}

TEST_P(Argmax, OfAParameter) {
  ProgramBuilder b;
  b.output("y", b.op("argmax", {b.input("x", F32, {2, 3, 4})}, {{"along", GetParam().axis}}));
  Check(b).on({scores}, {GetParam().positions});
  Check(fillIn(R"(func.func @main(%x: !hs.tensor<[2, 3, 4], f32>) -> $result {
    %y = hs.argmax %x along $axis : !hs.tensor<[2, 3, 4], f32> -> $result
    return %y : $result
  })",
               parts))
      .on({scores}, {GetParam().positions});
}

const Tensor kAlongFirst = i64({1, 3, 4}, {0, 0, 1, 0, 1, 0, 0, 0, 1, 1, 0, 1});
const Tensor kAlongSecond = i64({2, 1, 4}, {0, 0, 2, 1, 2, 0, 0, 2});

INSTANTIATE_TEST_SUITE_P(Migraphx, Argmax,
                         testing::Values(ArgmaxCase{0, "!hs.tensor<[1, 3, 4], i64>", kAlongFirst},
                                         ArgmaxCase{1, "!hs.tensor<[2, 1, 4], i64>", kAlongSecond},
                                         ArgmaxCase{-2, "!hs.tensor<[2, 1, 4], i64>", kAlongSecond},
                                         ArgmaxCase{2, "!hs.tensor<[2, 3, 1], i64>",
                                                    i64({2, 3, 1}, {1, 3, 2, 2, 2, 3})}));

TEST(Migraphx, ArgmaxOfADynamicParameter) {
  ProgramBuilder b;
  b.bound("rows", {3, 6});
  b.bound("columns", {3, 6});
  b.output("y", b.op("argmax", {b.input("x", F32, {2, "rows", "columns"})}, {{"along", 0}}));
  for (const Program &program : {b.build(), Program::parse(R"(
    func.func @main(%x: !hs.tensor<[2, rows, columns], f32>) -> !hs.tensor<[1, rows, columns], i64>
        attributes {hs.dims = {rows = #hs.range<3, 6>, columns = #hs.range<3, 6>}} {
      %y = hs.argmax %x along 0
          : !hs.tensor<[2, rows, columns], f32> -> !hs.tensor<[1, rows, columns], i64>
      return %y : !hs.tensor<[1, rows, columns], i64>
    })")})
    Check(program)
        .on({f32({2, 3, 4}, kScores)}, {kAlongFirst})
        .at({{"rows", 6}, {"columns", 6}})
        .refuses({Tensor::generate(F32, {2, 7, 4})}, "'rows' must be in [3, 6]");
}

TEST(Migraphx, GeneratedLiteralsFollowTheXorshiftSequence) {
  std::vector<double> sixteenths = Tensor::generate(F32, {2, 3, 4}).toValues();
  for (double &value : sixteenths)
    value *= 16;
  EXPECT_THAT(sixteenths, testing::ElementsAre(7, 12, 3, 4, 4, 15, -12, 6, 3, 14, -5, 7, 0, 11, 5,
                                               15, 15, -13, 15, 10, -15, 11, -4, -9));
}

TEST(Migraphx, ArgmaxOfATransposedTensor) {
  Tensor data = Tensor::generate(F32, {2, 3, 4});
  std::vector<Tensor> expected = {i64({1, 4, 2}, {0, 1, 1, 0, 0, 1, 2, 0}),
                                  i64({1, 4, 2}, {0, 1, 1, 2, 0, 1, 2, 0})};
  const std::string text = R"(
    func.func @main($parameter) -> (!hs.tensor<[1, 4, 2], i64>, !hs.tensor<[1, 4, 2], i64>) {
      $literal
      %t = hs.transpose %x permutation [1, 2, 0]
          : !hs.tensor<[2, 3, 4], f32> -> !hs.tensor<[3, 4, 2], f32>
      %first = hs.argmax %t along -3 : !hs.tensor<[3, 4, 2], f32> -> !hs.tensor<[1, 4, 2], i64>
      %last = hs.argmax %t along -3 select_last_index
          : !hs.tensor<[3, 4, 2], f32> -> !hs.tensor<[1, 4, 2], i64>
      return %first, %last : !hs.tensor<[1, 4, 2], i64>, !hs.tensor<[1, 4, 2], i64>
    })";
  Check(fillIn(text, {{"parameter", ""}, {"literal", "%x = " + literalText(data)}}))
      .on({}, expected);
  Check(fillIn(text, {{"parameter", "%x: !hs.tensor<[2, 3, 4], f32>"}, {"literal", ""}}))
      .on({data}, expected);

  auto finish = [](ProgramBuilder &b, const Value &transposed) {
    b.output("first", b.op("argmax", {transposed}, {{"along", -3}}));
    b.output("last", b.op("argmax", {transposed}, {{"along", -3}, {"select_last_index", true}}));
    return b.build();
  };
  ProgramBuilder literal, parameter, strided;
  const std::vector<Attribute> rotate = {{"permutation", {1, 2, 0}}};
  Check(finish(literal, literal.op("transpose", {literal.literal(data)}, rotate))).on({}, expected);
  Check(
      finish(parameter, parameter.op("transpose", {parameter.input("x", F32, {2, 3, 4})}, rotate)))
      .on({data}, expected);
  Check(finish(strided, strided.input("x", F32, {3, 4, 2})))
      .on({{data.data(), F32, {3, 4, 2}, {4, 1, 12}}}, expected);
}

Program buildProduct(ElementType type, int64_t m, int64_t k, int64_t n) {
  ProgramBuilder b;
  b.output("c", b.op("dot", {b.input("a", type, {m, k}), b.input("b", type, {k, n})}));
  return b.build();
}

Program parseProduct(ElementType type, int64_t m, int64_t k, int64_t n) {
  auto matrix = [&](int64_t rows, int64_t columns) {
    return "!hs.tensor<[" + std::to_string(rows) + ", " + std::to_string(columns) + "], " +
           std::string(toString(type)) + ">";
  };
  return Program::parse(fillIn(R"(func.func @main(%a: $A, %b: $B) -> $C {
    %c = hs.dot %a, %b : ($A, $B) -> $C
    return %c : $C
  })",
                               {{"A", matrix(m, k)}, {"B", matrix(k, n)}, {"C", matrix(m, n)}}));
}

TEST(Migraphx, HalfProduct) {
  Tensor lhs = tensor(F16, {2, 3}, {1, 2, 3, 4, 5, 6}), rhs = filled(F16, {3, 4}, 1);
  Tensor expected = tensor(F16, {2, 4}, {6, 6, 6, 6, 15, 15, 15, 15});
  ProgramBuilder b;
  b.output("c", b.op("dot", {b.literal(lhs), b.literal(rhs)}));
  Check(b).within(0).on({}, {expected});
  Check(R"(func.func @main() -> !hs.tensor<[2, 4], f16> {
    %a = hs.literal dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf16>
    %b = hs.literal dense<1.0> : tensor<3x4xf16>
    %c = hs.dot %a, %b : (!hs.tensor<[2, 3], f16>, !hs.tensor<[3, 4], f16>) -> !hs.tensor<[2, 4], f16>
    return %c : !hs.tensor<[2, 4], f16>
  })")
      .within(0)
      .on({}, {expected});
  for (auto make : {buildProduct, parseProduct})
    Check(make(F16, 2, 3, 4)).within(0).on({lhs, rhs}, {expected});
}

class LargeProduct : public testing::TestWithParam<decltype(&buildProduct)> {};

TEST_P(LargeProduct, AgreesWithSumsInDouble) {
  constexpr int64_t kM = 3840, kK = 4096, kN = 4096;
  Tensor lhs = Tensor::generate(F32, {kM, kK}, 1), rhs = Tensor::generate(F32, {kK, kN}, 2);
  Check(GetParam()(F32, kM, kK, kN)).judgedBy({lhs, rhs}, [&](const std::vector<Tensor> &outputs) {
    ASSERT_EQ(outputs[0].shape(), (Shape{kM, kN}));
    std::mt19937_64 random(1);
    std::vector<int64_t> samples = {0, kN - 1, (kM - 1) * kN, kM * kN - 1};
    while (samples.size() < 400)
      samples.push_back(random() % (kM * kN));
    for (int64_t sample : samples) {
      double sum = 0, scale = 0;
      for (int64_t k = 0; k < kK; ++k) {
        double term = lhs.get(sample / kN * kK + k) * rhs.get(k * kN + sample % kN);
        sum += term;
        scale += std::abs(term);
      }
      ASSERT_NEAR(outputs[0].get(sample), sum, 1e-6 * scale) << "at " << sample;
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Large, LargeProduct, testing::Values(buildProduct, parseProduct));

Program buildBatchDispatch() {
  ProgramBuilder b;
  std::vector<Module> submodules;
  for (int batch = 1; batch <= 4; ++batch) {
    Module sub = submodules.emplace_back(b.addModule("batch_" + std::to_string(batch)));
    Value data = sub.input("data", F32, {batch, 3, 4, 4});
    Value weights = sub.literal(filled(F32, {2, 3, 3, 3}, 2));
    sub.output("y", sub.op("convolution", {data, weights}, {{"pads", {1, 1, 1, 1}}}));
  }
  b.bound("batch", {1, 4});
  Value data = b.input("data", F32, {"batch", 3, 4, 4});
  Value results = b.selectModule(submodules, {data}, {{"batch", 2, 4, 4}});
  b.output("y", b.op("get_tuple_elem", {results}, {{"index", 0}}));
  return b.build();
}

Program parseBatchDispatch() {
  auto typed = [](const std::string &text, const std::string &batch) {
    return fillIn(text, {{"batch", batch},
                         {"In", "!hs.tensor<[" + batch + ", 3, 4, 4], f32>"},
                         {"Out", "!hs.tensor<[" + batch + ", 2, 4, 4], f32>"}});
  };
  std::string text = typed(R"(
    func.func @main(%data: $In) -> $Out attributes {hs.dims = {batch = #hs.range<1, 4>}} {
      %results = hs.select_module [@batch_1, @batch_2, @batch_3, @batch_4](%data)
          : ($In) -> tuple<$Out>
      %y = hs.get_tuple_elem %results[0] : tuple<$Out>
      return %y : $Out
    })",
                           "batch");
  for (const char *batch : {"1", "2", "3", "4"})
    text += typed(R"(
      func.func private @batch_$batch(%data: $In) -> $Out {
        %w = hs.literal dense<2.0> : tensor<2x3x3x3xf32>
        %y = hs.convolution %data, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1]
            : ($In, !hs.tensor<[2, 3, 3, 3], f32>) -> $Out
        return %y : $Out
      })",
                  batch);
  return Program::parse(text);
}

TEST(Migraphx, SelectModuleDispatchesOnTheBatch) {
  Tensor plane = f32({16}, {24, 36, 36, 24, 36, 54, 54, 36, 36, 54, 54, 36, 24, 36, 36, 24});
  for (const Program &program : {buildBatchDispatch(), parseBatchDispatch()}) {
    Check check(program);
    check.refuses({filled(F32, {5, 3, 4, 4}, 1)}, "'batch' must be in [1, 4]");
    for (int64_t batch = 1; batch <= 4; ++batch)
      check.at({{"batch", batch}})
          .on({filled(F32, {batch, 3, 4, 4}, 1)},
              {Tensor::copyOf({plane.data(), F32, {batch, 2, 4, 4}, {0, 0, 4, 1}})});
  }
}

} // namespace
} // namespace hotshape::test
