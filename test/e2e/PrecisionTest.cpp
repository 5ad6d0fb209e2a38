// f32 programs that run in narrow floats.
#include "test/support/Harness.h"

namespace hotshape::test {
namespace {

using testing::HasSubstr;

constexpr const char *kMaskedAttention = R"(
  !x = !hs.tensor<[2, 2], f32>
  func.func @main(%q: !x, %k: !x, %v: !x, %hidden: !x) -> !x {
    %lowest = hs.literal dense<-3.4e38> : tensor<2x2xf32>
    %mask = hs.mul %hidden, %lowest : !x
    %scores = hs.dot %q, %k : (!x, !x) -> !x
    %masked = hs.add %scores, %mask : !x
    %weights = hs.softmax %masked along 1 : !x
    %y = hs.dot %weights, %v : (!x, !x) -> !x
    return %y : !x
  })";

TEST(Precision, AFiniteMaskStaysFinite) {
  for (ElementType precision : {F16, BF16}) {
    Program program = Program::parse(kMaskedAttention, {.precision = precision});
    EXPECT_EQ(program.outputs(), Program::parse(kMaskedAttention).outputs());
    EXPECT_THAT(program.str(), HasSubstr(std::string(toString(precision)) + ">"));
    // The second row is all masked, and its scores are far below 0.
    Check(program).on({f32({2, 2}, {1, 0, -64, -64}), f32({2, 2}, {1, 1, 1, 1}),
                       f32({2, 2}, {1, 2, 3, 4}), f32({2, 2}, {0, 1, 1, 1})},
                      {f32({2, 2}, {1, 2, 2, 3})});
  }
}

TEST(Precision, ProductsRoundAndSensitiveStepsDoNot) {
  Check check(Program::parse(R"(
    !x = !hs.tensor<[1, 2], f32>
    !sum = !hs.tensor<[1, 1], f32>
    func.func @main(%x: !x) -> (!x, !sum) {
      %same = hs.literal dense<[[1.0, 0.0], [0.0, 1.0]]> : tensor<2x2xf32>
      %y = hs.dot %x, %same : (!x, !hs.tensor<[2, 2], f32>) -> !x
      %squares = hs.mul %y, %y : !x
      %sum = hs.reduce sum %squares over [1] : !x -> !sum
      return %y, %sum : !x, !sum
    })",
                             {.precision = F16}));
  check.within(1e-7).on({f32({1, 2}, {2049, 1024})},
                        {f32({1, 2}, {2048, 1024}), f32({1, 1}, {5242880})});
}

TEST(Precision, OnlyNarrowFloatsAreTaken) {
  EXPECT_THAT([] { Program::parse(kMaskedAttention, {.precision = I8}); },
              failsWith("the precision must be f16 or bf16, but is i8"));
}

} // namespace
} // namespace hotshape::test
