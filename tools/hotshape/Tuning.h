// What the commands that tune have in common.
#pragma once

#include "tools/hotshape/Arguments.h"
#include "tools/hotshape/Report.h"

namespace hotshape::tool {

/// With progress on standard error. From now on, the first SIGINT or SIGTERM only ends the search.
TuneOptions tuneOptionsFor(const Arguments &arguments);
bool wasInterrupted();

Json describeSolution(const Solution &solution);
Json describeTuning(const TunedKernel &kernel);
/// "12 us, 1.25 times as fast as the heuristic's 15 us"
std::string formatGain(const Solution &solution);

} // namespace hotshape::tool
