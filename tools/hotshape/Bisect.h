#pragma once

#include "hotshape/program.h"

#include <functional>

namespace hotshape::tool {

/// Given that the result of the op at `wrong` differs, finds an op that it depends on whose result
/// differs although its operands agree. `differs` is asked about few ops, as in a bisection.
size_t findFirstWrongOp(const std::vector<OpInfo> &ops, size_t wrong,
                        const std::function<bool(size_t op)> &differs);

} // namespace hotshape::tool
