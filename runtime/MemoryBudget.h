#pragma once

#include "runtime/Processor.h"

#include <atomic>

namespace hotshape {

/// Counts the memory that one model holds on its processor. It must outlive what it allocates.
class MemoryBudget {
public:
  /// A limit of 0 is none.
  MemoryBudget(Processor &processor, int64_t limit) : processor_(processor), limit_(limit) {}

  /// Throws `OutOfMemory` if the limit or the processor does not allow it.
  std::shared_ptr<void> allocate(int64_t bytes);
  int64_t used() const { return used_; }

private:
  Processor &processor_;
  int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

/// Memory that is replaced, without its contents, whenever more is needed.
class GrowingBuffer {
public:
  bool holds(int64_t bytes) const { return bytes <= bytes_; }
  void grow(MemoryBudget &budget, int64_t bytes);
  void *data() const { return memory_.get(); }
  int64_t bytes() const { return bytes_; }

private:
  std::shared_ptr<void> memory_;
  int64_t bytes_ = 0;
};

} // namespace hotshape
