#pragma once

#include "runtime/MemoryBudget.h"

#include <algorithm>

namespace hotshape {

/// The memory of the tensors that pass between the stages of one call, kept for the next call. It
/// holds no more blocks than were ever in use at once.
class TensorPool {
public:
  using Block = std::shared_ptr<GrowingBuffer>;

  explicit TensorPool(size_t) {}

  /// The block is free again once the pool holds the only reference to it.
  Block take(MemoryBudget &budget, int64_t bytes) {
    // The smallest that is large enough, or else the largest.
    auto misfit = [&](const Block &block) {
      return std::tuple(block.use_count() > 1, !block->holds(bytes),
                        std::abs(block->bytes() - bytes));
    };
    auto best = std::ranges::min_element(blocks_, {}, misfit);
    Block block = best != blocks_.end() && best->use_count() == 1
                      ? *best
                      : blocks_.emplace_back(std::make_shared<GrowingBuffer>());
    if (!block->holds(bytes))
      block->grow(budget, bytes);
    return block;
  }

  /// Frees the blocks that are not in use.
  void shrink() {
    std::erase_if(blocks_, [](const Block &block) { return block.use_count() == 1; });
  }

private:
  std::vector<Block> blocks_;
};

} // namespace hotshape
