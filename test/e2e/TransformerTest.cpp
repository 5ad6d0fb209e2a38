#include "test/e2e/Graphs.h"

namespace hotshape::test {
namespace {

constexpr int64_t kWidth = 64, kHeads = 2;

class Encoder {
public:
  Encoder(const Module &b, ElementType type) : b_(b), type_(type) {}

  Value layer(const Value &x) {
    auto heads = [&] {
      Value split = reshape(b_, linear(x, kWidth, kWidth), {"batch", "n", kHeads, kWidth / kHeads});
      return transpose(b_, split, {0, 2, 1, 3});
    };
    Value mixed = b_.op("attention", {heads(), heads(), heads()}, {{"scale", 0.125}});
    mixed = reshape(b_, transpose(b_, mixed, {0, 2, 1, 3}), {"batch * n", kWidth});
    Value attended = addAndNormalize(x, linear(mixed, kWidth, kWidth));
    Value hidden = linear(attended, kWidth, 2 * kWidth);
    hidden = b_.op("mul", {hidden, b_.op("add", {b_.op("erf", {hidden}), scalar(b_, type_, 1)})});
    return addAndNormalize(attended, linear(hidden, 2 * kWidth, kWidth));
  }

private:
  Value linear(const Value &x, int64_t inputs, int64_t outputs) {
    Value matrix = weights(b_, type_, {inputs, outputs}, ++seed_);
    Value product = b_.op("dot", {x, b_.op("mul", {matrix, scalar(b_, type_, 0.125)})});
    return b_.op("add", {product, weights(b_, type_, {outputs}, ++seed_)});
  }

  Value addAndNormalize(const Value &x, const Value &update) {
    return normalize(b_, "layer", b_.op("add", {x, update}), {1});
  }

  const Module &b_;
  ElementType type_;
  uint64_t seed_ = 0;
};

using Transformer = ByType;

TEST_P(Transformer, TwoEncoderLayers) {
  ProgramBuilder b;
  Encoder encoder(b, GetParam());
  Value x = reshape(b, b.input("x", GetParam(), {"batch", "n", kWidth}), {"batch * n", kWidth});
  b.output("y", encoder.layer(encoder.layer(x)));
  Check(b).at({{"batch", 2}, {"n", 19}});
}

INSTANTIATE_TEST_SUITE_P(Types, Transformer, testing::Values(F16, F32), nameOfType);

} // namespace
} // namespace hotshape::test
