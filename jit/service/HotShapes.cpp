#include "jit/service/HotShapes.h"

namespace hotshape {

std::shared_ptr<ShapeUsage> HotShapes::review(const std::shared_ptr<ShapeUsage> &usage,
                                              int64_t now) {
  // Of two shapes that are called equally often, one gets this many calls in a row once in 2^32.
  constexpr int64_t kCallsBetweenReviews = 32;
  std::scoped_lock lock(mutex_);
  if (usage->isHot || usage->calls < usage->nextReview)
    return nullptr;
  usage->nextReview = usage->calls + kCallsBetweenReviews;
  int64_t since = usage->lastReview.exchange(now);
  if (members_.size() < capacity_) {
    members_.push_back(usage);
    usage->isHot = true;
    return nullptr;
  }
  // Even the place of a shape that is no longer bound must be earned: traffic over more shapes than
  // stay bound would otherwise keep the compiler busy for ever.
  if (since == 0)
    return nullptr;
  for (std::weak_ptr<ShapeUsage> &member : members_)
    if (std::shared_ptr<ShapeUsage> other = member.lock(); !other || other->lastCall < since) {
      member = usage;
      usage->isHot = true;
      return other;
    }
  return nullptr;
}

} // namespace hotshape
