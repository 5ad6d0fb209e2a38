#include "runtime/Arena.h"

#include <algorithm>

namespace hotshape {

int64_t Arena::take(int64_t bytes) {
  bytes = paddedBytes(bytes);
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap)
    if (gap->end - gap->begin >= bytes &&
        (best == gaps_.end() || gap->end - gap->begin < best->end - best->begin))
      best = gap;
  if (best != gaps_.end()) {
    int64_t offset = best->begin;
    best->begin += bytes;
    if (best->begin == best->end)
      gaps_.erase(best);
    return offset;
  }
  int64_t offset = end_;
  if (!gaps_.empty() && gaps_.back().end == end_) {
    offset = gaps_.back().begin;
    gaps_.pop_back();
  }
  end_ = checkedAdd(offset, bytes);
  return offset;
}

void Arena::giveBack(int64_t offset, int64_t bytes) {
  Gap freed{offset, offset + paddedBytes(bytes)};
  auto next = std::ranges::lower_bound(gaps_, offset, {}, &Gap::begin);
  if (next != gaps_.end() && next->begin == freed.end) {
    freed.end = next->end;
    next = gaps_.erase(next);
  }
  if (next != gaps_.begin() && std::prev(next)->end == freed.begin)
    std::prev(next)->end = freed.end;
  else
    gaps_.insert(next, freed);
}

} // namespace hotshape
