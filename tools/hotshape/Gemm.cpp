// The commands `gemm` and `solution`.
#include "tools/hotshape/Commands.h"
#include "tools/hotshape/Source.h"
#include "tools/hotshape/Tuning.h"

#include <iostream>

namespace hotshape::tool {
namespace {

GemmCase withFlags(GemmCase given, const Arguments &arguments) {
  given.geometry.type = arguments.type.value_or(given.geometry.type);
  given.geometry.batch = arguments.batch.value_or(given.geometry.batch);
  given.geometry.check();
  given.alpha = arguments.alpha ? arguments.alpha : given.alpha;
  given.beta = arguments.beta ? arguments.beta : given.beta;
  given.hypas = arguments.hypas ? arguments.hypas : given.hypas;
  return given;
}

TensileQuery queryFor(const GemmCase &product, const DeviceInfo &chip) {
  return {chip.chip, chip.computeUnits, product.alpha.value_or(GemmTrial().alpha),
          product.beta.value_or(GemmTrial().beta)};
}

bool hasDevice(const CompileOptions &options) {
  try {
    Device::open(options.target, options.device);
    return true;
  } catch (const Error &) {
    return false;
  }
}

/// One case of the command `gemm`. It fills `entry`.
class GemmRun {
public:
  GemmRun(const Arguments &arguments, GemmCase product, Report &report, Json &entry)
      : arguments_(arguments), case_(std::move(product)), geometry_(case_.geometry),
        report_(report), entry_(entry), options_(compileOptionsFor(arguments)),
        chip_(describeChip(options_)), trial_(makeTrial(arguments.isPadded)) {
    entry_.update({{"geometry", geometry_.str()}, {"chip", chip_.chip}, {"notes", Json::array()}});
    report_.line(geometry_.str() + " on " + chip_.chip);
    addNotes(case_.notes);
  }

  void run(const std::optional<TensileLibrary> &tensile) {
    if (tensile)
      options_.library.clear();
    if (arguments_.tuneSeconds)
      tune();
    else if (case_.hypas)
      adoptHyPas();
    else if (tensile)
      adoptSolution(*tensile);
    describeKernel();
    bool isPlain = !arguments_.verifies && !arguments_.benchmarks;
    if (arguments_.onlyCompiles || (isPlain && !hasDevice(options_)))
      return report_.line("  compiled, but not run");
    Gemm gemm = open(options_.pinnedTier.value_or(Tier::Specialised));
    entry_["passed"] = true;
    test(gemm, options_.pinnedTier.value_or(Tier::Specialised), arguments_.isPadded);
    if (arguments_.verifies)
      testTheRest(gemm);
    if (entry_["passed"] == true && (isPlain || arguments_.benchmarks))
      time(gemm);
  }

private:
  GemmTrial makeTrial(bool isPadded) const {
    GemmTrial trial = isPadded ? GemmTrial::padded() : GemmTrial();
    trial.alpha = case_.alpha.value_or(trial.alpha);
    trial.beta = case_.beta.value_or(trial.beta);
    trial.seed = arguments_.seed;
    return trial;
  }

  Gemm open(Tier tier) const {
    CompileOptions options = options_;
    options.pinnedTier = tier;
    return Gemm(options);
  }

  void show(const std::string &label, const std::string &text) const {
    constexpr size_t kLabelWidth = 10;
    report_.line("  " + label + std::string(kLabelWidth - label.size(), ' ') + text);
  }

  void addNotes(const std::vector<std::string> &notes) {
    for (const std::string &note : notes) {
      entry_["notes"].push_back(note);
      show("note", note);
    }
  }

  /// `--schedule` is laid over it.
  void adopt(const TranslatedSchedule &translated) {
    options_.schedules.insert(options_.schedules.begin(), {"", translated.schedule});
    addNotes(translated.notes);
  }

  void adoptHyPas() {
    HyPas whole = case_.hypas->completedFor(geometry_, chip_.chip);
    entry_["hypas"] = whole.str();
    show("hypas", whole.str());
    adopt(whole.toSchedule(geometry_, chip_.chip));
  }

  void adoptSolution(const TensileLibrary &library) {
    // A library without a row for this chip may still have one for Tensile's default hardware.
    const TensileSolution *found = library.findBestSolution(geometry_, queryFor(case_, chip_));
    if (!found && !chip_.chip.starts_with("gfx")) {
      found = library.findBestSolution(geometry_, queryFor(case_, {.chip = TensileQuery().chip}));
      addNotes({"the library has nothing for " + chip_.chip + ", so it is asked about " +
                TensileQuery().chip});
    }
    entry_["name"] = found ? Json(found->name) : Json();
    entry_["index"] = found ? Json(found->index) : Json();
    if (!found)
      return addNotes({"the library has no solution, so the schedule is Hotshape's own"});
    show("solution", std::to_string(found->index) + " " + found->name);
    adopt(found->toSchedule(geometry_.type, chip_.chip));
  }

  void tune() {
    TuneOptions tuning = tuneOptionsFor(arguments_);
    TunedKernel tuned = tuneGemm(geometry_, tuning, options_, case_.hypas, trial_);
    entry_.update({{"tuning", describeTuning(tuned)},
                   {"library", tuning.output.string()},
                   {"interrupted", wasInterrupted()}});
    show("tuned",
         formatGain(tuned.solution) + ", among " + formatCount(tuned.measured, "schedule"));
    show("library", tuning.output.string());
    options_.schedules = {{"", tuned.replacement}};
    options_.useLibrary = false;
  }

  void describeKernel() {
    GemmKernelReport kernel = compileGemm(geometry_, options_, trial_.beta);
    entry_.update({{"schedule", kernel.schedule},
                   {"threads", kernel.threads},
                   {"blocks", kernel.blocks},
                   {"shared_bytes", kernel.sharedBytes}});
    show("schedule", kernel.schedule);
    std::string text = formatCount(kernel.blocks, "block") + " of " +
                       formatCount(kernel.threads, "thread") + ", with " +
                       std::to_string(kernel.sharedBytes) + " bytes of shared memory";
    if (kernel.registers >= 0) {
      entry_.update({{"registers", kernel.registers}, {"spilled_bytes", kernel.spilledBytes}});
      text += ", " + formatCount(kernel.registers, "register") + " and " +
              formatCount(kernel.spilledBytes, "byte") + " spilled";
    }
    show("kernel", text);
  }

  void test(const Gemm &gemm, Tier tier, bool isPadded) {
    GemmAccuracy accuracy = testGemmAccuracy(gemm, geometry_, makeTrial(isPadded));
    entry_["tests"].push_back({{"tier", nameOf(tier)},
                               {"padded", isPadded},
                               {"passed", accuracy.passed},
                               {"error", accuracy.error},
                               {"limit", accuracy.limit},
                               {"compared", accuracy.compared},
                               {"faults", accuracy.faults}});
    show(accuracy.passed ? "passed" : "FAILED",
         nameOf(tier) + (isPadded ? ", with offsets" : ", no offsets") + ": error " +
             formatNumber(accuracy.error, 2) + " (limit " + formatNumber(accuracy.limit) +
             ") over " + formatCount(accuracy.compared, "element"));
    if (accuracy.passed)
      return;
    entry_["passed"] = false;
    report_.fail(geometry_.str() + " fails the accuracy test:\n" + join(accuracy.faults, "\n"));
  }

  void testTheRest(const Gemm &gemm) {
    test(gemm, options_.pinnedTier.value_or(Tier::Specialised), !arguments_.isPadded);
    if (options_.pinnedTier)
      return;
    Gemm generic = open(Tier::Generic);
    for (bool isPadded : {false, true})
      test(generic, Tier::Generic, isPadded);
  }

  void time(const Gemm &gemm) {
    HaltRule halt{.maxRuns = 100'000, .maxSeconds = arguments_.seconds};
    if (arguments_.iterations > 0)
      halt.minRuns = halt.maxRuns = arguments_.iterations;
    std::vector<double> times = benchmarkGemm(gemm, geometry_, halt, trial_);
    double median = times[times.size() / 2];
    double rate = median > 0 ? geometry_.flops() / median / 1000 : 0;
    entry_.update({{"median_us", median},
                   {"min_us", times.front()},
                   {"runs", times.size()},
                   {"gflops", rate}});
    show("median", formatTime(median) + ", " + formatNumber(rate, rate < 1000 ? 3 : 6) +
                       " GFLOP/s (least " + formatTime(times.front()) + ", " +
                       formatCount(std::ssize(times), "run") + ")");
  }

  const Arguments &arguments_;
  GemmCase case_;
  const GemmGeometry &geometry_;
  Report &report_;
  Json &entry_;
  CompileOptions options_;
  DeviceInfo chip_;
  GemmTrial trial_;
};

/// A geometry that fails does not stop the others.
bool runList(const Arguments &arguments, const std::optional<TensileLibrary> &tensile,
             Report &report) {
  GemmList list = GemmList::read(arguments.geometry);
  for (const std::string &reason : list.skipped)
    std::cerr << "warning: skipping " << printable(reason) << "\n";
  if (list.cases.empty())
    throw Error("'" + arguments.geometry + "' holds no geometry");
  Json entries = Json::array();
  int64_t failures = 0;
  for (const GemmCase &product : list.cases) {
    Json entry = {
        {"geometry", product.geometry.str()}, {"passed", nullptr}, {"median_us", nullptr}};
    try {
      GemmRun(arguments, withFlags(product, arguments), report, entry).run(tensile);
    } catch (const Error &error) {
      entry.update({{"passed", false}, {"error", error.what()}});
      report.fail(product.geometry.str() + ": " + error.what());
    }
    failures += entry["passed"] == false ? 1 : 0;
    entries.push_back(entry);
    if (wasInterrupted())
      break;
  }
  report["passed"] = failures > 0 ? Json(false) : entries.front()["passed"];
  report["skipped"] = list.skipped;
  report["cases"] = entries;
  report.line(formatCount(std::ssize(entries), "case") + ", " + std::to_string(failures) +
              " failed");
  return failures == 0;
}

void findInTensile(const Arguments &arguments, const GemmCase &product, Report &report) {
  const std::string &target = arguments.compile.target;
  DeviceInfo chip{.chip = target == "auto" ? TensileQuery().chip : target, .computeUnits = 0};
  std::string obstacle;
  try {
    if (target != "auto")
      chip = describeChip(arguments.compile);
  } catch (const Error &error) {
    // A library may know chips that Hotshape does not.
    if (!target.starts_with("gfx"))
      throw;
    obstacle = error.what();
  }
  chip.computeUnits = arguments.computeUnits.value_or(chip.computeUnits);
  report["chip"] = chip.chip;
  TensileLibrary library = TensileLibrary::load(arguments.compile.library);
  const TensileSolution *found =
      library.findBestSolution(product.geometry, queryFor(product, chip));
  if (!found)
    return;
  report["name"] = found->name;
  report["index"] = found->index;
  TranslatedSchedule translated =
      obstacle.empty() ? found->toSchedule(product.geometry.type, chip.chip)
                       : TranslatedSchedule{"", {"there is no schedule: " + obstacle}};
  report["schedule"] = obstacle.empty() ? Json(translated.schedule) : Json();
  report["notes"] = translated.notes;
}

void findInOwn(const Arguments &arguments, const GemmCase &product, Report &report) {
  SolutionLibrary library = SolutionLibrary::load(arguments.compile.library);
  DeviceInfo chip = describeChip(arguments.compile);
  chip.computeUnits = arguments.computeUnits.value_or(chip.computeUnits);
  report["chip"] = chip.chip;
  const Solution *found = library.findNearest(product.geometry, chip);
  if (!found)
    return;
  report["name"] = found->kernel;
  report["index"] = found - library.solutions().data();
  report["schedule"] = found->schedule;
  report["solution"] = describeSolution(*found);
  report["notes"].push_back("at the sizes " + Json(found->sizes).dump() + " it took " +
                            formatGain(*found));
}

} // namespace

bool gemm(const Arguments &arguments, Report &report) {
  if (arguments.threads > 0)
    setCpuThreads(arguments.threads);
  std::optional<TensileLibrary> tensile;
  if (arguments.compile.useLibrary && TensileLibrary::isNamedBy(arguments.compile.library))
    tensile = TensileLibrary::load(arguments.compile.library);
  Json entry = {{"passed", nullptr}, {"median_us", nullptr}, {"schedule", nullptr}};
  auto publish = [&] {
    for (const auto &item : entry.items())
      report[item.key()] = item.value();
  };
  publish();
  std::error_code ignored;
  const std::string &text = arguments.geometry;
  // Only a benchmark's command line has a dot or a slash, and that has spaces too.
  bool namesFile = text.find_first_of("./") != text.npos && text.find(' ') == text.npos;
  if (namesFile || std::filesystem::exists(text, ignored))
    return runList(arguments, tensile, report);
  GemmRun(arguments, withFlags(GemmCase::parse(text), arguments), report, entry).run(tensile);
  publish();
  return entry["passed"] != false;
}

bool solution(const Arguments &arguments, Report &report) {
  GemmCase product = withFlags(GemmCase::parse(arguments.geometry), arguments);
  for (const char *key : {"name", "index", "schedule"})
    report[key] = nullptr;
  report["notes"] = Json::array();
  report["geometry"] = product.geometry.str();
  if (TensileLibrary::isNamedBy(arguments.compile.library))
    findInTensile(arguments, product, report);
  else
    findInOwn(arguments, product, report);
  if (report["name"].is_null()) {
    report.line("No solution for " + product.geometry.str() + " on " +
                report["chip"].get<std::string>());
    return true;
  }
  report.line(report["name"].get<std::string>());
  Rows rows = {{"index", report["index"].dump()}, {"chip", report["chip"]}};
  if (!report["schedule"].is_null())
    rows.push_back({"schedule", report["schedule"]});
  for (const Json &note : report["notes"])
    rows.push_back({"note", note});
  report.table(rows);
  return true;
}

} // namespace hotshape::tool
