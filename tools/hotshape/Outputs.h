#pragma once

#include "tools/hotshape/Arguments.h"

namespace hotshape::tool {

/// With `--output-dir`, writes one .npy file for each output; with several runs, below `runN`.
void writeOutputs(const Arguments &arguments, size_t run, const std::vector<TensorInfo> &infos,
                  const std::vector<Tensor> &outputs);

} // namespace hotshape::tool
