#include "runtime/Arena.h"

#include <algorithm>

namespace hotshape {
namespace {

std::vector<Lifetime *> sortedBy(std::span<Lifetime> lifetimes, auto key) {
  std::vector<Lifetime *> order;
  order.reserve(lifetimes.size());
  for (Lifetime &lifetime : lifetimes)
    order.push_back(&lifetime);
  std::ranges::sort(order, {}, [&](Lifetime *each) { return std::pair(key(*each), each); });
  return order;
}

int64_t placeInOrder(std::span<Lifetime> lifetimes) {
  Arena arena;
  std::vector<Lifetime *> byEnd = sortedBy(lifetimes, [](auto &each) { return each.lastStep; });
  auto ended = byEnd.begin();
  for (Lifetime &next : lifetimes) {
    for (; (*ended)->lastStep < next.firstStep; ++ended)
      arena.giveBack((*ended)->offset, (*ended)->bytes);
    next.offset = arena.take(next.bytes);
  }
  return arena.bytes();
}

/// Each takes the lowest place that is free throughout its life.
int64_t placeLargestFirst(std::span<Lifetime> lifetimes) {
  std::vector<Lifetime> byOffset;
  byOffset.reserve(lifetimes.size());
  int64_t end = 0;
  for (Lifetime *next : sortedBy(lifetimes, [](auto &each) { return -each.bytes; })) {
    int64_t bytes = paddedBytes(next->bytes), offset = 0;
    for (const Lifetime &other : byOffset) {
      if (other.offset - offset >= bytes)
        break;
      if (other.firstStep <= next->lastStep && next->firstStep <= other.lastStep)
        offset = std::max(offset, other.offset + other.bytes);
    }
    next->offset = offset;
    end = std::max(end, checkedAdd(offset, bytes));
    byOffset.insert(std::ranges::upper_bound(byOffset, offset, {}, &Lifetime::offset),
                    {bytes, next->firstStep, next->lastStep, offset});
  }
  return end;
}

} // namespace

int64_t placeInArena(std::span<Lifetime> lifetimes) {
  // Starting with the largest leaves fewer holes, but takes quadratic time.
  constexpr size_t kMostToSort = 256;
  return lifetimes.size() <= kMostToSort ? placeLargestFirst(lifetimes) : placeInOrder(lifetimes);
}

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
