#include "tools/hotshape/Bisect.h"

#include <algorithm>

namespace hotshape::tool {
namespace {

/// Marks the op and all that it depends on.
std::vector<bool> ancestorsOf(const std::vector<OpInfo> &ops, size_t op) {
  std::vector<bool> marked(ops.size());
  marked[op] = true;
  for (size_t position = op + 1; position-- > 0;)
    if (marked[position])
      for (size_t operand : ops[position].operands)
        marked[operand] = true;
  return marked;
}

} // namespace

size_t findFirstWrongOp(const std::vector<OpInfo> &ops, size_t wrong,
                        const std::function<bool(size_t op)> &differs) {
  // An op that agrees speaks for those before it too, unless they feed the suspect directly.
  std::vector<bool> tried(ops.size()), trusted(ops.size());
  while (true) {
    std::vector<bool> feeds = ancestorsOf(ops, wrong);
    std::vector<size_t> candidates;
    for (size_t op = 0; op < wrong; ++op) {
      bool direct = std::ranges::count(ops[wrong].operands, op) > 0;
      if (feeds[op] && ops[op].givesTensor && ops[op].op != "hs.literal" && !tried[op] &&
          (direct || !trusted[op]))
        candidates.push_back(op);
    }
    if (candidates.empty())
      return wrong;
    size_t middle = candidates[candidates.size() / 2];
    tried[middle] = true;
    if (differs(middle)) {
      wrong = middle;
      continue;
    }
    std::vector<bool> before = ancestorsOf(ops, middle);
    for (size_t op = 0; op <= middle; ++op)
      trusted[op] = trusted[op] || before[op];
  }
}

} // namespace hotshape::tool
