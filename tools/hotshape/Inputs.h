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

/// Throws unless every name in `sizes` is one of the dimensions, and its size is in range.
void checkSizes(const DimensionSizes &sizes,
                const std::map<std::string, DimensionRange> &dimensions);

/// Takes each dimension from `requested`, else from a file, else a default. Starts the run's entry
/// in the report's `runs`, and says there what was generated or chosen.
Inputs makeInputs(const Arguments &arguments, Source &source, const Model &model,
                  const DimensionSizes &requested, Report &report);

} // namespace hotshape::tool
