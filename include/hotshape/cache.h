// Looking after the disk cache. All of this is safe while other processes use it.
#pragma once

#include "hotshape/options.h"

#include <chrono>

namespace hotshape {

struct CacheEntry {
  std::filesystem::path file;
  /// "kernel" or "plan"; "damaged" if it cannot be read.
  std::string kind;
  std::string name;
  std::string chip;
  int64_t bytes = 0;
  std::chrono::system_clock::time_point lastUsed;
};

/// Empty if there is no place for a cache.
std::filesystem::path cacheDirectory(const CacheOptions &options = {});
/// Most recently used first.
std::vector<CacheEntry> listCache(const CacheOptions &options = {});
/// Removes the least recently used entries until `options.maxBytes` is kept. Both return the number
/// of bytes removed, and leave files that are not Hotshape's alone.
int64_t pruneCache(const CacheOptions &options = {});
int64_t clearCache(const CacheOptions &options = {});

} // namespace hotshape
