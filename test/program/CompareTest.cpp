#include "test/support/Harness.h"

namespace hotshape::test {
namespace {

TEST(Compare, ScalesTheErrorByTheLargestReference) {
  Tensor reference = f32({2, 2}, {1024, 0, 0, 0});
  EXPECT_TRUE(compare(f32({2, 2}, {1024, 0, 0.1, 0}), reference).agrees);
  Comparison far = compare(f32({2, 2}, {1024, 0.01, 0.125, 0}), reference);
  EXPECT_FALSE(far.agrees);
  EXPECT_EQ(far.error, 0.125 / 1024);
  EXPECT_EQ(far.difference, "at [1, 0] it is 0.125, but should be 0");
  EXPECT_TRUE(compare(f32({2, 2}, {1024, 0, 0.125, 0}), reference, 1e-3).agrees);
  EXPECT_FALSE(compare(f32({1}, {1e-30}), f32({1}, {0})).agrees);
  EXPECT_TRUE(compare(Tensor(F32, {0}), Tensor(F32, {0})).agrees);
}

TEST(Compare, WantsNanAndInfinityInTheSamePlaces) {
  Tensor reference = f32({3}, {kNan, kInf, 1});
  EXPECT_TRUE(compare(reference, reference).agrees);
  EXPECT_FALSE(compare(f32({3}, {0, kInf, 1}), reference).agrees);
  EXPECT_FALSE(compare(f32({3}, {kNan, -kInf, 1}), reference).agrees);
  EXPECT_FALSE(compare(f32({3}, {kNan, kInf, kNan}), reference).agrees);
  EXPECT_FALSE(compare(f32({3}, {kNan, kInf, 2}), reference).agrees);
}

TEST(Compare, WantsEqualTypesShapesAndIntegers) {
  EXPECT_EQ(compare(f32({1}, {1}), f32({}, {1})).difference, "it is f32[1], but should be f32[]");
  EXPECT_FALSE(compare(f32({1}, {1}), tensor(F64, {1}, {1})).agrees);
  Tensor reference = i64({1}, {0x1p60}), next = i64({1}, {0x1p60});
  ++*next.data<int64_t>();
  EXPECT_EQ(compare(next, reference, 1).difference,
            "at [0] it is 1152921504606846977, but should be 1152921504606846976");
}

} // namespace
} // namespace hotshape::test
