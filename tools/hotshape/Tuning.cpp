#include "tools/hotshape/Tuning.h"

#include "tools/hotshape/Commands.h"
#include "tools/hotshape/Inputs.h"

#include <atomic>
#include <csignal>
#include <iostream>

namespace hotshape::tool {
namespace {

std::atomic<bool> interrupted = false;

void catchInterrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (int signal : {SIGINT, SIGTERM})
    sigaction(signal, &action, nullptr);
}

double gainOf(const Solution &solution) {
  return solution.microseconds > 0 ? solution.heuristicMicroseconds / solution.microseconds : 1;
}

std::string formatExtents(const Solution &solution) {
  std::vector<std::string> sizes;
  for (int64_t size : solution.sizes)
    sizes.push_back(std::to_string(size));
  return join(sizes, "x");
}

} // namespace

bool wasInterrupted() { return interrupted; }

TuneOptions tuneOptionsFor(const Arguments &arguments) {
  TuneOptions tuning{.seed = arguments.seed, .isInterrupted = wasInterrupted};
  tuning.seconds = arguments.tuneSeconds.value_or(tuning.seconds);
  tuning.output = !arguments.winners.empty()           ? arguments.winners
                  : !arguments.compile.library.empty() ? arguments.compile.library
                                                       : SolutionLibrary::defaultFile();
  if (tuning.output.empty())
    throw Error("there is no home folder for the default solution library; give -o FILE");
  tuning.progress = [next = 0.0](const TunedKernel &kernel, double seconds) mutable {
    if (seconds < next)
      return;
    next = seconds + 1;
    std::cerr << printable(formatNumber(seconds, 3) + " s: " + kernel.solution.kernel + " after " +
                           formatCount(kernel.measured, "schedule") + ": " +
                           formatGain(kernel.solution)) +
                     "\n";
  };
  catchInterrupts();
  return tuning;
}

Json describeSolution(const Solution &solution) {
  return {{"kernel", solution.kernel},   {"problem", solution.problem},
          {"sizes", solution.sizes},     {"schedule", solution.schedule},
          {"us", solution.microseconds}, {"heuristic_us", solution.heuristicMicroseconds}};
}

Json describeTuning(const TunedKernel &kernel) {
  Json entry = describeSolution(kernel.solution);
  entry.update({{"heuristic_schedule", kernel.heuristicSchedule},
                {"gain", gainOf(kernel.solution)},
                {"measured", kernel.measured},
                {"failed", kernel.failed},
                {"wrong", kernel.wrong}});
  return entry;
}

std::string formatGain(const Solution &solution) {
  return formatTime(solution.microseconds) + ", " + formatNumber(gainOf(solution), 3) +
         " times as fast as the heuristic's " + formatTime(solution.heuristicMicroseconds);
}

bool tune(const Arguments &arguments, Report &report) {
  // This model only settles the shapes, so it compiles as little as it can.
  Arguments settling = arguments;
  settling.compile.pinnedTier = Tier::Specialised;
  settling.compile.useLibrary = false;
  Source source(settling);
  Model model = source.compile(report);
  std::vector<DimensionSizes> shapes;
  for (const DimensionSizes &sizes : arguments.runs)
    shapes.push_back(makeInputs(settling, source, model, sizes, report).sizes);

  TuneOptions tuning = tuneOptionsFor(arguments);
  Rows rows = {{"kernel", "batch x m x n x k", "heuristic", "tuned", "gain", "tried", "schedule"}};
  report["kernels"] = Json::array();
  for (const TunedKernel &kernel :
       hotshape::tune(source.program(), shapes, tuning, compileOptionsFor(arguments))) {
    const Solution &best = kernel.solution;
    report["kernels"].push_back(describeTuning(kernel));
    rows.push_back({best.kernel, formatExtents(best), formatTime(best.heuristicMicroseconds),
                    formatTime(best.microseconds), formatNumber(gainOf(best), 3),
                    std::to_string(kernel.measured), best.schedule});
  }
  report["library"] = tuning.output.string();
  report["interrupted"] = wasInterrupted();
  if (rows.size() > 1)
    report.table(rows);
  report.line((wasInterrupted() ? "Interrupted. " : "") +
              formatCount(std::ssize(rows) - 1, "kernel") + " tuned, into " +
              tuning.output.string());
  return true;
}

} // namespace hotshape::tool
