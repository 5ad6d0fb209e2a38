// Random graphs against `ref`. HOTSHAPE_TEST_SEEDS=FIRST:COUNT makes the run longer.
#include "test/e2e/RandomGraph.h"

#include "test/support/Harness.h"

#include <numeric>
#include <random>

namespace hotshape::test {
namespace {

auto seeds() {
  int first = 0, count = 16;
  if (const char *text = std::getenv("HOTSHAPE_TEST_SEEDS")) {
    std::istringstream stream(text);
    char colon = 0;
    stream >> first >> colon >> count;
  }
  return testing::Range(first, first + count);
}

ElementType typeFor(int seed) { return seed % 4 == 3 ? F16 : seed % 16 == 6 ? BF16 : F32; }

std::vector<Tensor> evaluate(const Program &program, const DimensionSizes &sizes) {
  std::vector<Tensor> inputs = generateInputs(program, sizes);
  return program.evaluate({inputs.begin(), inputs.end()});
}

double roundingUnit(ElementType type) {
  return std::exp2(type == F32 ? -24 : type == F16 ? -11 : -8);
}

/// Whether rounding alone leaves the outputs well inside the tolerance. If it does not, as when
/// the graph sums a normalised row, two right answers may disagree. Only `ref` has a say. It rounds
/// in two types, since in one its errors may cancel by chance.
bool isWellConditioned(int seed, const DimensionSizes &sizes) {
  ElementType own = typeFor(seed);
  std::vector<Tensor> exact = evaluate(buildRandomGraph(seed, F64), sizes);
  auto isClose = [&](const Tensor &rounded, const Tensor &wanted) {
    double limit = defaultTolerance(own) / 5 * roundingUnit(rounded.type()) / roundingUnit(own);
    bool allZero = std::ranges::all_of(wanted.toValues(), [](double x) { return x == 0; });
    return (!allZero || wanted.size() == 0) &&
           compare(tensor(F64, rounded.shape(), rounded.toValues()), wanted, limit).agrees;
  };
  return std::ranges::all_of(std::array{own, own == BF16 ? F16 : BF16}, [&](ElementType type) {
    return std::ranges::equal(evaluate(buildRandomGraph(seed, type), sizes), exact, isClose);
  });
}

/// An index into an empty axis is an error, which the tests of edges cover.
bool isDefined(const Program &program, const DimensionSizes &sizes) {
  try {
    evaluate(program, sizes);
    return true;
  } catch (const Error &) {
    return false;
  }
}

/// The same elements, stored with the first axis fastest.
TensorView byColumns(const Tensor &dense, std::vector<Tensor> &storage) {
  Shape shape = dense.shape(), reversed(shape.rbegin(), shape.rend());
  auto stridesOf = [](const Shape &sizes) {
    Shape strides(sizes.size());
    std::exclusive_scan(sizes.begin(), sizes.end(), strides.begin(), int64_t{1}, std::multiplies());
    return strides;
  };
  storage.push_back(Tensor::copyOf({dense.data(), dense.type(), reversed, stridesOf(reversed)}));
  return {storage.back().data(), dense.type(), shape, stridesOf(shape)};
}

void checkOnViews(Check &check, const std::vector<Tensor> &inputs) {
  std::vector<Tensor> storage;
  std::vector<TensorView> views;
  for (const Tensor &input : inputs)
    views.push_back(byColumns(input, storage));
  check.on(views);
}

/// Returns the number of shapes with no size 0 at which it could be checked.
int checkAtRandomShapes(const Program &program, int seed) {
  Check check(program);
  std::mt19937_64 random(seed);
  auto size = [&] { return 1 + static_cast<int64_t>(random() % largestRandomSize(seed)); };
  int checked = 0;
  for (int attempt = 0; attempt < 6 && checked < 2; ++attempt)
    if (DimensionSizes sizes = {{"m", size()}, {"n", size()}};
        isDefined(program, sizes) && isWellConditioned(seed, sizes)) {
      if (++checked == 2 && seed % 3 == 0)
        checkOnViews(check, generateInputs(program, sizes));
      else
        check.at(sizes);
    }
  DimensionSizes empty = {{"m", size()}, {"n", size()}};
  empty[random() % 2 ? "m" : "n"] = 0;
  if (isDefined(program, empty) && isWellConditioned(seed, empty))
    check.at(empty);
  return checked;
}

class RandomGraph : public testing::TestWithParam<int> {};

TEST_P(RandomGraph, AgreesWithRef) {
  Program program = buildRandomGraph(GetParam(), typeFor(GetParam()));
  SCOPED_TRACE(program.str().substr(0, 20000));
  int checked = 0;
  ASSERT_NO_THROW(checked = checkAtRandomShapes(program, GetParam()));
  if (checked == 0)
    GTEST_SKIP() << "rounding decides this graph's outputs";
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraph, seeds(), testing::PrintToStringParamName());

} // namespace
} // namespace hotshape::test
