#pragma once

#include "runtime/Processor.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>

namespace hotshape {

/// The workspaces of one model: as many as calls have overlapped. `Workspace` has a constructor
/// from its number, and `shrink()`, which frees its memory.
template <typename Workspace>
class WorkspacePool {
public:
  class Lease {
  public:
    /// Takes the most recently used workspace that `suits`, or a new one.
    template <typename Suits>
    Lease(WorkspacePool &pool, Suits suits) : pool_(pool) {
      std::scoped_lock lock(pool.mutex_);
      auto found = std::ranges::find_if(pool.idle_, suits);
      if (found == pool.idle_.end())
        own_.emplace_back(pool.created_++);
      else
        own_.splice(own_.end(), pool.idle_, found);
      ++pool.busy_;
    }
    Lease(const Lease &) = delete;
    Lease &operator=(const Lease &) = delete;
    ~Lease() {
      std::scoped_lock lock(pool_.mutex_);
      pool_.idle_.splice(pool_.idle_.begin(), own_);
      --pool_.busy_;
      ++pool_.releases_;
      if (pool_.starved_ > 0)
        pool_.released_.notify_all();
    }

    Workspace &operator*() { return own_.front(); }
    Workspace *operator->() { return &own_.front(); }

    /// Calls `reserve` until it does not run out of memory. In between it frees the other
    /// workspaces, waiting for calls that use them. Throws once nothing is left to free.
    template <typename Reserve>
    void reserve(Reserve reserve) {
      try {
        return reserve();
      } catch (const OutOfMemory &) {
        own_.front().shrink();
      }
      std::unique_lock lock(pool_.mutex_);
      while (true) {
        for (Workspace &idle : pool_.idle_)
          idle.shrink();
        try {
          return reserve();
        } catch (const OutOfMemory &) {
          own_.front().shrink();
          if (pool_.busy_ == pool_.starved_ + 1)
            throw;
        }
        ++pool_.starved_;
        pool_.released_.wait(lock, [&, seen = pool_.releases_] { return pool_.releases_ != seen; });
        --pool_.starved_;
      }
    }

  private:
    WorkspacePool &pool_;
    std::list<Workspace> own_;
  };

private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::list<Workspace> idle_;
  size_t created_ = 0, busy_ = 0, starved_ = 0, releases_ = 0;
};

} // namespace hotshape
