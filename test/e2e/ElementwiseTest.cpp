#include "test/e2e/Graphs.h"

namespace hotshape::test {
namespace {

using Names = std::vector<std::string>;

const Names kBinaryOnNumbers = {"add", "sub", "mul", "div", "mod", "rem", "pow"};
const Names kBinaryOnAll = {"min",  "max",        "equal",   "not_equal",
                            "less", "less_equal", "greater", "greater_equal"};
const Names kUnaryOnNumbers = {"neg", "abs", "sign"};
const Names kUnaryOnFloats = {"sqrt", "rsqrt", "exp",   "expm1", "log",     "log1p", "tanh",
                              "erf",  "sin",   "cos",   "tan",   "sigmoid", "asin",  "acos",
                              "atan", "sinh",  "cosh",  "asinh", "acosh",   "atanh", "floor",
                              "ceil", "round", "isnan", "isinf"};
const std::vector<ElementType> kAllTypes = {Bool, I8,  I16, I32,  I64, U8, U16,
                                            U32,  U64, F16, BF16, F32, F64};

/// Every op that takes the type, each as an output of its own.
Program everyOp(ElementType type) {
  ProgramBuilder b;
  Value x = b.input("x", type, {"n"}), y = b.input("y", type, {"n"});
  auto add = [&](const Names &names, const std::vector<Value> &operands) {
    for (const std::string &name : names)
      b.output(name, b.op(name, operands));
  };
  add(kBinaryOnAll, {x, y});
  add({"select"}, {b.op("less", {y, x}), y, x});
  if (type != Bool) {
    add(kBinaryOnNumbers, {x, y});
    add(kUnaryOnNumbers, {x});
  }
  if (isFloat(type)) {
    add(kUnaryOnFloats, {x});
    return b.build();
  }
  add({"and", "or", "xor"}, {x, y});
  add({"not"}, {x});
  if (type != Bool)
    add({"shift_left", "shift_right"}, {x, y});
  return b.build();
}

/// Two tensors that together hold every pair of the values.
std::vector<Tensor> allPairs(ElementType type, const std::vector<double> &values) {
  auto count = std::ssize(values);
  Tensor list = tensor(type, {count}, values);
  std::vector<Tensor> pairs;
  for (const Shape &strides : {Shape{1, 0}, Shape{0, 1}}) {
    Tensor square = Tensor::copyOf({list.data(), type, {count, count}, strides});
    pairs.push_back(Tensor::copyOf({square.data(), type, {count * count}}));
  }
  return pairs;
}

using Elementwise = ByType;

// The two calls have one size, so they share their kernels. Large values are kept apart from small
// ones, whose errors they would hide.
TEST_P(Elementwise, EveryOp) {
  ElementType type = GetParam();
  std::vector<Tensor> small =
      allPairs(type, {-2.5, -1, -0.75, -0.5, 0.125, 0.5, 1, 1.5, 2.5, 3, 2});
  std::vector<Tensor> odd =
      isFloat(type) ? allPairs(type, {kNan, kInf, -kInf, 0.0, -0.0, 1, -1, 2, -2, 8, -8})
                    : allPairs(type, {-1e19, -128, -7, -1, 0, 1, 7, 8, 33, 64, 2e19});
  Check(everyOp(type)).on({small[0], small[1]}).on({odd[0], odd[1]});
}

TEST_P(Elementwise, ConvertsToEveryType) {
  ProgramBuilder b;
  Value x = b.input("x", GetParam(), {"n"});
  for (ElementType type : kAllTypes)
    b.output(std::string(toString(type)), convert(b, x, type));
  Check(b)
      .on({tensor(GetParam(), {9}, {0, -0.5, 0.75, 1, -1, 2.5, -3.5, 100, -100})})
      .on({tensor(GetParam(), {9}, {kNan, kInf, -kInf, 128, 256, -129, 65536, 3e9, -1e19})});
}

INSTANTIATE_TEST_SUITE_P(Types, Elementwise, testing::ValuesIn(kAllTypes), nameOfType);

TEST(Broadcasting, AlongEveryAxis) {
  ProgramBuilder b;
  Value sum = b.input("x", F32, {"a", 3, "c"});
  for (const std::vector<Size> &shape :
       std::vector<std::vector<Size>>{{}, {"c"}, {3, 1}, {"a", 1, 1}, {"a", 1, "c"}}) {
    Value operand = b.input(TensorInfo{"", F32, shape}.typeString(), F32, shape);
    sum = b.op("add", {b.op("mul", {sum, operand}), operand});
  }
  b.output("y", sum);
  Check(b).at({{"a", 1}, {"c", 1}}).at({{"a", 5}, {"c", 67}}).at({{"a", 2}, {"c", 64}});
}

TEST(Broadcasting, OfScalars) { Check(oneOp("sub", F32, {{}, {}})).at(); }

TEST(Broadcasting, AtTheLargestRank) {
  std::vector<Size> lhs, rhs;
  for (size_t axis = 0; axis < kMaxRank; ++axis) {
    lhs.emplace_back(axis % 3 == 0 ? 2 : 1);
    rhs.emplace_back(axis % 3 == 1 ? 2 : 1);
  }
  Check(oneOp("mul", F32, {lhs, rhs})).at();
}

} // namespace
} // namespace hotshape::test
