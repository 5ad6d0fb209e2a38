#pragma once

#include "core/Numbers.h"

#include <span>
#include <vector>

namespace hotshape {

/// Every buffer that the runtime allocates starts at a multiple of this, and is followed by at
/// least as many spare bytes, which kernels may read.
constexpr int64_t kBufferAlignment = 256;

inline int64_t paddedBytes(int64_t bytes) {
  return checkedAdd(bytes, 2 * kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

/// Hands out offsets in one block of memory as buffers come and go.
class Arena {
public:
  int64_t take(int64_t bytes);
  /// `bytes` is what `take` was given.
  void giveBack(int64_t offset, int64_t bytes);
  /// How large the block must be.
  int64_t bytes() const { return end_; }

private:
  struct Gap {
    int64_t begin, end;
  };
  /// Sorted, and never adjacent.
  std::vector<Gap> gaps_;
  int64_t end_ = 0;
};

/// Memory that is in use from one step to another, both included.
struct Lifetime {
  int64_t bytes;
  uint32_t firstStep, lastStep;
  int64_t offset = 0;
};

/// Sets the offsets so that nothing overlaps while it is in use, and returns the bytes that all
/// take together. `lifetimes` are in the order of their first steps.
int64_t placeInArena(std::span<Lifetime> lifetimes);

} // namespace hotshape
