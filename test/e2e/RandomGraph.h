#pragma once

#include "hotshape/hotshape.h"

namespace hotshape::test {

/// The dimensions of a random graph are `m` and `n`, each from 0 to this. For some seeds it
/// spans several tiles.
int64_t largestRandomSize(uint64_t seed);

/// A small graph of ops from every family. A seed gives the same graph in every float type.
Program buildRandomGraph(uint64_t seed, ElementType type);

} // namespace hotshape::test
