#pragma once

#include "tools/hotshape/Report.h"
#include "tools/hotshape/Source.h"

namespace hotshape::tool {

/// The inputs of one run: from files, or else generated.
struct Inputs {
  DimensionSizes sizes;
  std::vector<Tensor> tensors;

  std::vector<TensorView> views() const { return {tensors.begin(), tensors.end()}; }
};

struct ChosenSizes {
  DimensionSizes sizes;
  /// The dimensions that took a default.
  std::vector<std::string> defaulted;

  std::string str() const;
};

/// Takes each dimension from `requested`, else from a given input, else a default. Throws for a
/// request that is unknown, out of range, or at odds with an input.
ChosenSizes chooseSizes(const DimensionSizes &requested, const std::vector<TensorInfo> &inputs,
                        const std::map<std::string, DimensionRange> &dimensions,
                        const std::map<std::string, Tensor> &given = {});

/// Starts the run's entry in the report's `runs`, and says there what was generated or chosen.
Inputs makeInputs(const Arguments &arguments, Source &source, const Model &model,
                  const DimensionSizes &requested, Report &report);

} // namespace hotshape::tool
