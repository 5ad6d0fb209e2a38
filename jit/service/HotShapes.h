#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace hotshape {

/// How one shape has been used. It lasts through all of the shape's bindings. Times are counts of
/// the model's calls.
struct ShapeUsage {
  std::vector<int64_t> key;
  std::atomic<int64_t> calls = 0, lastCall = 0;
  std::atomic<bool> isHot = false;
  /// The count of `calls` at which it next asks to become hot, and when it last asked.
  std::atomic<int64_t> nextReview = 0, lastReview = 0;
};

/// The shapes that may have specialised kernels. There is a limit, since code takes memory, and
/// evenly spread traffic must not make shapes push each other out for ever.
class HotShapes {
public:
  explicit HotShapes(size_t capacity) : capacity_(capacity) {}

  /// Makes the shape hot if there is room, or if a hot one was not called since this one last
  /// asked. Returns the one that it displaced, if any.
  std::shared_ptr<ShapeUsage> review(const std::shared_ptr<ShapeUsage> &usage, int64_t now);

private:
  size_t capacity_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<ShapeUsage>> members_;
};

} // namespace hotshape
