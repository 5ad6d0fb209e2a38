#include "tools/hotshape/Commands.h"
#include "tools/hotshape/Inputs.h"
#include "tools/hotshape/Outputs.h"
#include "tools/hotshape/Stopwatch.h"

#include <cmath>

namespace hotshape::tool {
namespace {

constexpr int64_t kShownElements = 8;

struct Summary {
  /// Of the elements that are not NaN.
  double min = NAN, max = NAN, mean = NAN;
  int64_t nans = 0;
  std::vector<double> first;
};

Summary summarise(const Tensor &tensor) {
  Summary summary;
  double sum = 0;
  int64_t count = tensor.size();
  for (int64_t position = 0; position < count; ++position) {
    double value = tensor.get(position);
    if (position < kShownElements)
      summary.first.push_back(value);
    summary.nans += std::isnan(value) ? 1 : 0;
    sum += std::isnan(value) ? 0 : value;
    summary.min = std::fmin(summary.min, value);
    summary.max = std::fmax(summary.max, value);
  }
  if (count > summary.nans)
    summary.mean = sum / static_cast<double>(count - summary.nans);
  return summary;
}

std::string formatSummary(const Summary &summary, const Tensor &tensor) {
  int digits = isFloat(tensor.type()) ? 5 : 16;
  std::vector<std::string> values;
  for (double value : summary.first)
    values.push_back(formatNumber(value, digits));
  if (tensor.size() <= kShownElements)
    return "[" + join(values) + "]";
  return "[" + join(values) + ", ...]  min " + formatNumber(summary.min, digits) + "  max " +
         formatNumber(summary.max, digits) + "  mean " + formatNumber(summary.mean, 5) +
         (summary.nans ? "  " + formatCount(summary.nans, "NaN") : "");
}

void reportOutputs(const Model &model, const std::vector<Tensor> &outputs, Report &report) {
  Rows rows;
  Json &entries = report["runs"].back()["outputs"] = Json::array();
  for (const Tensor &output : outputs) {
    const std::string &name = model.outputs()[rows.size()].name;
    Summary summary = summarise(output);
    rows.push_back({"output", name, formatType(output), formatSummary(summary, output)});
    entries.push_back({{"name", name},
                       {"type", toString(output.type())},
                       {"shape", output.shape()},
                       {"first", summary.first},
                       {"min", summary.min},
                       {"max", summary.max},
                       {"mean", summary.mean},
                       {"nans", summary.nans}});
  }
  report.table(rows);
}

} // namespace

bool run(const Arguments &arguments, Report &report) {
  Source source(arguments);
  Model model = source.compile(report);
  for (size_t index = 0; index < arguments.runs.size(); ++index) {
    Inputs inputs = makeInputs(arguments, source, model, arguments.runs[index], report);
    int64_t specialisedBefore = model.statistics().specialisedCalls;
    Stopwatch stopwatch;
    std::vector<Tensor> outputs = model.run(inputs.views());
    double microseconds = stopwatch.microseconds();
    bool specialised = model.statistics().specialisedCalls > specialisedBefore;
    std::string tier = nameOf(specialised ? Tier::Specialised : Tier::Generic);
    reportOutputs(model, outputs, report);
    report["runs"].back().update({{"time_us", microseconds}, {"tier", tier}});
    report.line("  took " + formatTime(microseconds) + " on the " + tier + " tier");
    writeOutputs(arguments, index, model.outputs(), outputs);
  }
  reportStatistics(model, report);
  return true;
}

} // namespace hotshape::tool
