#include "tools/hotshape/Commands.h"
#include "tools/hotshape/Report.h"

namespace hotshape::tool {
namespace {

std::string formatAge(std::chrono::system_clock::time_point time) {
  auto minutes =
      std::chrono::duration_cast<std::chrono::minutes>(std::chrono::system_clock::now() - time)
          .count();
  if (minutes < 120)
    return formatCount(minutes, "minute") + " ago";
  return (minutes < 48 * 60 ? formatCount(minutes / 60, "hour")
                            : formatCount(minutes / (24 * 60), "day")) +
         " ago";
}

void reportEntries(const std::vector<CacheEntry> &entries, Report &report) {
  Rows rows;
  report["entries"] = Json::array();
  for (const CacheEntry &entry : entries) {
    report["entries"].push_back(
        {{"file", entry.file.string()},
         {"kind", entry.kind},
         {"name", entry.name},
         {"chip", entry.chip},
         {"bytes", entry.bytes},
         {"last_used", std::chrono::system_clock::to_time_t(entry.lastUsed)}});
    rows.push_back(
        {entry.kind, entry.chip, formatBytes(entry.bytes), formatAge(entry.lastUsed), entry.name});
  }
  report.table(rows);
}

} // namespace

bool cache(const Arguments &arguments, Report &report) {
  const CacheOptions &options = arguments.compile.cache;
  std::string directory = cacheDirectory(options).string();
  if (directory.empty())
    throw Error("there is no place for a cache: set HOTSHAPE_CACHE_DIR, or give --cache-dir");
  report["directory"] = directory;
  bool listing = arguments.cacheAction == "list";
  if (!listing) {
    int64_t removed = arguments.cacheAction == "prune" ? pruneCache(options) : clearCache(options);
    report["removed_bytes"] = removed;
    report.line("Removed " + formatBytes(removed));
  }
  std::vector<CacheEntry> entries = listCache(options);
  if (listing)
    reportEntries(entries, report);
  int64_t bytes = 0;
  for (const CacheEntry &entry : entries)
    bytes += entry.bytes;
  report["count"] = entries.size();
  report["bytes"] = bytes;
  report.line(directory + " holds " + formatCount(std::ssize(entries), "file") + ", " +
              formatBytes(bytes) + " of at most " + formatBytes(options.maxBytes));
  return true;
}

} // namespace hotshape::tool
