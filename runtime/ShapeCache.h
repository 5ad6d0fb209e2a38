#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

namespace hotshape {

inline size_t hashSizes(std::span<const int64_t> sizes) {
  size_t hash = 0;
  for (int64_t size : sizes)
    hash = (hash + size) * 0x9E3779B97F4A7C15;
  return hash;
}

/// Shared values by the sizes of a program's dimensions. The least recently used one goes when
/// there are too many, or they weigh too much. Any thread may use it, and `find` allocates nothing.
template <typename Value>
class ShapeCache {
public:
  using Key = std::span<const int64_t>;

  explicit ShapeCache(size_t capacity, size_t maxWeight = 0)
      : capacity_(capacity), maxWeight_(maxWeight) {}

  std::shared_ptr<Value> find(Key key) {
    std::scoped_lock lock(mutex_);
    auto found = index_.find(key);
    if (found == index_.end())
      return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  /// Adds or replaces. The new value stays, whatever it weighs.
  void put(Key key, std::shared_ptr<Value> value, size_t weight = 0) {
    // What leaves is destroyed after the lock is released: unloading code can be slow.
    std::list<Entry> leaving;
    std::scoped_lock lock(mutex_);
    remove(key, leaving);
    entries_.push_front({{key.begin(), key.end()}, std::move(value), weight});
    weight_ += weight;
    index_.emplace(entries_.front().key, entries_.begin());
    while (entries_.size() > capacity_ || (weight_ > maxWeight_ && entries_.size() > 1)) {
      remove(entries_.back().key, leaving);
      ++evictions_;
    }
  }

  void erase(Key key) {
    std::list<Entry> leaving;
    std::scoped_lock lock(mutex_);
    remove(key, leaving);
  }

  int64_t size() const {
    std::scoped_lock lock(mutex_);
    return std::ssize(entries_);
  }
  int64_t evictions() const {
    std::scoped_lock lock(mutex_);
    return evictions_;
  }

private:
  struct Entry {
    std::vector<int64_t> key;
    std::shared_ptr<Value> value;
    size_t weight;
  };
  struct Hash {
    size_t operator()(Key key) const { return hashSizes(key); }
  };
  struct Equal {
    bool operator()(Key lhs, Key rhs) const { return std::ranges::equal(lhs, rhs); }
  };

  void remove(Key key, std::list<Entry> &leaving) {
    if (auto node = index_.extract(key)) {
      weight_ -= node.mapped()->weight;
      leaving.splice(leaving.end(), entries_, node.mapped());
    }
  }

  size_t capacity_, maxWeight_, weight_ = 0;
  mutable std::mutex mutex_;
  /// Most recently used first.
  std::list<Entry> entries_;
  std::unordered_map<Key, typename std::list<Entry>::iterator, Hash, Equal> index_;
  int64_t evictions_ = 0;
};

} // namespace hotshape
