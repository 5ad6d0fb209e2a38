// Random graphs against `ref`. HOTSHAPE_TEST_SEEDS=FIRST:COUNT makes the run longer.
#include "test/e2e/RandomGraph.h"

#include "test/support/Harness.h"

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

/// Whether rounding alone leaves the outputs well inside the tolerance. If it does not, as when
/// the graph sums a normalised row, two right answers may disagree.
bool isWellConditioned(const Program &program, const Program &inDouble,
                       const DimensionSizes &sizes) {
  auto evaluate = [&](const Program &graph) {
    std::vector<Tensor> inputs = generateInputs(graph, sizes);
    return graph.evaluate({inputs.begin(), inputs.end()});
  };
  return std::ranges::equal(
      evaluate(program), evaluate(inDouble), [](const Tensor &rounded, const Tensor &exact) {
        Tensor widened = tensor(F64, rounded.shape(), rounded.toValues());
        bool allZero = std::ranges::all_of(exact.toValues(), [](double x) { return x == 0; });
        return !allZero && compare(widened, exact, defaultTolerance(rounded.type()) / 5).agrees;
      });
}

class RandomGraph : public testing::TestWithParam<int> {};

TEST_P(RandomGraph, AgreesWithRef) {
  int seed = GetParam();
  Program program = buildRandomGraph(seed, seed % 4 == 3 ? F16 : F32);
  Program inDouble = buildRandomGraph(seed, F64);
  SCOPED_TRACE(program.str().substr(0, 8000));
  Check check(program);
  std::mt19937_64 random(seed);
  auto size = [&] { return 1 + static_cast<int64_t>(random() % kLargestRandomSize); };
  int checked = 0;
  for (int attempt = 0; attempt < 6 && checked < 2; ++attempt)
    if (DimensionSizes sizes = {{"m", size()}, {"n", size()}};
        isWellConditioned(program, inDouble, sizes)) {
      check.at(sizes);
      ++checked;
    }
  if (checked == 0)
    GTEST_SKIP() << "rounding decides this graph's outputs";
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraph, seeds(), testing::PrintToStringParamName());

} // namespace
} // namespace hotshape::test
