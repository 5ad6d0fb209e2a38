#include "bench/service/Measure.h"

#include <CLI/CLI.hpp>

using namespace hotshape::bench;

int main(int count, char **words) {
  const std::vector<std::pair<std::string, void (*)(const Settings &)>> benchmarks{
      {"memory", measureMemoryGrowth},
      {"overhead", measureOverhead},
      {"tiers", measureTiers},
      {"binds", measureBinds},
      {"stalls", measureStalls},
      {"small", measureSmallShapes},
      {"start", measureStartUp},
      {"compile", measureCompileTime},
      {"first-result", measureFirstResult}};
  Settings settings;
  std::string chosen;
  CLI::App app("Measures the JIT service");
  app.add_option("benchmark", chosen,
                 "memory, overhead, tiers, binds, stalls, small, start, compile or all")
      ->required();
  app.add_option("models", settings.models, "For tiers, binds, stalls, start and compile")
      ->check(CLI::ExistingFile);
  app.add_option("--target", settings.target);
  CLI11_PARSE(app, count, words);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    bool isKnown = false;
    for (const auto &[name, measure] : benchmarks)
      if (name == chosen || (chosen == "all" && measure != measureFirstResult)) {
        measure(settings);
        std::fputs(chosen == "all" ? "\n" : "", stdout);
        isKnown = true;
      }
    if (!isKnown)
      throw hotshape::Error("there is no benchmark '" + chosen + "'");
  } catch (const hotshape::Error &error) {
    std::fprintf(stderr, "service-bench: %s\n", error.what());
    return 1;
  }
}
