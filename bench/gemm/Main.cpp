// How quickly Tensile libraries load and answer, and what tuning gains.
#include "hotshape/hotshape.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <unistd.h>

namespace {

using namespace hotshape;

constexpr const char *kUsage = "usage: gemm-bench libraries LIBRARY...\n"
                               "       gemm-bench tuning TARGET SECONDS [FIRST [COUNT]]\n";

struct Workload {
  const char *sizes;
  ElementType type;
  bool transposesA, transposesB;
};

/// No heuristic was fitted to these.
constexpr auto kHeldOut =
    std::to_array<Workload>({{"1760x128x1760", ElementType::F16, false, false},
                             {"700x900x650", ElementType::F32, true, false},
                             {"2560x1496x832", ElementType::F16, true, false},
                             {"363x1002x77", ElementType::F32, false, true},
                             {"35x1500x2560", ElementType::F32, false, false},
                             {"300x520x410", ElementType::F64, false, false}});

double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

template <typename Work>
double medianSeconds(int rounds, Work work) {
  std::vector<double> times;
  for (int round = 0; round < rounds; ++round) {
    auto start = std::chrono::steady_clock::now();
    work();
    times.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return medianOf(times);
}

void measureLibrary(const std::filesystem::path &file) {
  constexpr int kLookups = 1000;
  double load = medianSeconds(7, [&] { TensileLibrary::load(file); });
  TensileLibrary library = TensileLibrary::load(file);
  std::vector<GemmGeometry> geometries;
  for (int64_t size = 1; size <= kLookups; ++size)
    geometries.push_back(GemmGeometry{.m = 4 * size, .n = 500, .k = 600}.packed());
  TensileQuery query{.chip = "gfx942"};
  auto lookUp = [&] {
    for (const GemmGeometry &geometry : geometries)
      library.findBestSolution(geometry, query);
  };
  double first = medianSeconds(1, lookUp), repeated = medianSeconds(101, lookUp);
  std::printf("%s: %zu solutions load in %.1f ms; a first lookup takes %.0f ns, a repeated one "
              "%.0f ns\n",
              file.filename().c_str(), library.solutions().size(), load * 1e3,
              first / kLookups * 1e9, repeated / kLookups * 1e9);
}

/// The tuner's own figures are not used: both kernels are timed afresh, in turns, one of them
/// through the library.
void measureTuning(const Workload &workload, const std::string &target, double seconds) {
  GemmGeometry geometry = GemmGeometry::parse(workload.sizes);
  geometry.type = workload.type;
  geometry.transposeA = workload.transposesA;
  geometry.transposeB = workload.transposesB;
  geometry = geometry.packed();
  std::filesystem::path file =
      std::filesystem::temp_directory_path() / ("gemm-bench-" + std::to_string(getpid()) + ".json");
  CompileOptions plain{.target = target, .pinnedTier = Tier::Specialised, .useLibrary = false};
  CompileOptions tuned{.target = target, .pinnedTier = Tier::Specialised, .library = file};
  TunedKernel result = tuneGemm(geometry, {.seconds = seconds, .output = file}, plain);
  std::array gemms = {Gemm(plain), Gemm(tuned)};
  std::array<std::vector<double>, 2> times;
  for (int turn = 0; turn < 10; ++turn)
    times[turn % 2].push_back(
        medianOf(benchmarkGemm(gemms[turn % 2], geometry, {.maxSeconds = 0.03})));
  std::filesystem::remove(file);
  double before = medianOf(times[0]), after = medianOf(times[1]);
  std::printf(
      "%s %c%c %s: %.1f -> %.1f us (%.2fx); %d timed, %d failed, %d wrong\n  from %s\n  to   %s\n",
      workload.sizes, workload.transposesA ? 'T' : 'N', workload.transposesB ? 'T' : 'N',
      std::string(toString(workload.type)).c_str(), before, after, before / after, result.measured,
      result.failed, result.wrong, result.heuristicSchedule.c_str(),
      result.solution.schedule.c_str());
  std::fflush(stdout);
}

} // namespace

int main(int argc, char **argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() >= 2 && words[0] == "libraries") {
    std::for_each(words.begin() + 1, words.end(), measureLibrary);
  } else if (words.size() >= 3 && words[0] == "tuning") {
    size_t first = words.size() > 3 ? std::stoul(words[3]) : 0;
    size_t count = words.size() > 4 ? std::stoul(words[4]) : kHeldOut.size();
    for (size_t number = first; number < std::min(first + count, kHeldOut.size()); ++number)
      measureTuning(kHeldOut[number], words[1], std::stod(words[2]));
  } else {
    std::fputs(kUsage, stderr);
    return 2;
  }
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
