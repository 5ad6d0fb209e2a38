#include "runtime/MemoryBudget.h"

#include "core/Numbers.h"

namespace hotshape {

std::shared_ptr<void> MemoryBudget::allocate(int64_t bytes) {
  int64_t used = used_;
  do {
    if (limit_ > 0 && bytes > limit_ - used)
      throw OutOfMemory("out of memory: " + std::to_string(bytes) +
                        " more bytes are needed, and the model holds " + std::to_string(used) +
                        " of its limit of " + std::to_string(limit_));
  } while (!used_.compare_exchange_weak(used, checkedAdd(used, bytes)));
  try {
    std::shared_ptr<void> memory = processor_.allocate(bytes);
    return {memory.get(), [this, memory, bytes](void *) mutable {
              memory.reset();
              used_ -= bytes;
            }};
  } catch (...) {
    used_ -= bytes;
    throw;
  }
}

void GrowingBuffer::grow(MemoryBudget &budget, int64_t bytes) {
  // Sizes that creep upwards should not allocate at every call.
  int64_t roomy = std::max(bytes, bytes_ + bytes_ / 2);
  memory_.reset();
  bytes_ = 0;
  try {
    memory_ = budget.allocate(roomy);
    bytes_ = roomy;
  } catch (const OutOfMemory &) {
    memory_ = budget.allocate(bytes);
    bytes_ = bytes;
  }
}

} // namespace hotshape
