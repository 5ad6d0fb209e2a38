// Attention that skips the keys that a causal mask hides.
#include "test/e2e/Attention.h"

namespace hotshape::test {
namespace {

TEST(Causal, HidesLaterKeys) {
  Check(causalAttention(F16, 16, 0)).at(bmn(2, 300, 300)).at(bmn(1, 5, 0));
}

TEST(Causal, FollowsTheKeysOfEarlierCalls) {
  // With more queries than keys, the first see none.
  Check(causalAttention(F32, 8, "n - m")).at(bmn(1, 200, 340)).at(bmn(1, 290, 150));
}

TEST(Causal, SharesManyKeysBetweenBlocks) {
  Check(causalAttention(F16, 24, "n - m")).at(bmn(2, 1, 1100)).at(bmn(1, 70, 1024));
  // All blocks but the first find no key to go through.
  Check(causalAttention(F32, 8, -1)).at(bmn(1, 3, 1030));
}

TEST(Causal, KeepsAMaskOfPaddingBesideIt) {
  Check(causalAttention(F16, 16, 3, /*padded=*/true)).at(bmn(2, 270, 270));
}

TEST(Causal, EqualsItsGraphIfAHiddenKeyOrValueIsNotFinite) {
  constexpr int64_t kLength = 280, kDepth = 8, kBatch = kLength * kDepth;
  Program program = causalAttention(F16, kDepth, 0);
  std::vector<Tensor> inputs = generateInputs(program, bmn(4, kLength, kLength));
  inputs[1].set(kBatch - 1, kNan);
  inputs[1].set(kBatch + 128 * kDepth, -kInf);
  inputs[2].set(3 * kBatch - 5, kInf);
  Tensor unfused = program.evaluate({inputs.begin(), inputs.end()}).front();
  EXPECT_TRUE(std::isnan(unfused.get(0)) && std::isnan(unfused.get(2 * kBatch + 3)));
  EXPECT_TRUE(std::isfinite(unfused.get(2 * kBatch)) && std::isfinite(unfused.get(3 * kBatch)));
  Check(program).on({inputs.begin(), inputs.end()}, {unfused});
}

} // namespace
} // namespace hotshape::test
