#pragma once

#include "hotshape/options.h"

#include <cstdio>
#include <mutex>

namespace hotshape {

/// The caller's `log` and `progress` callbacks, made safe to call from any thread.
class Log {
public:
  explicit Log(const CompileOptions &options = {})
      : write_(options.log), progress_(options.progress) {}

  /// Whether anybody reads more than warnings.
  bool isVerbose() const { return static_cast<bool>(write_); }
  void debug(const std::string &message) { call(write_, LogLevel::Debug, message); }
  void info(const std::string &message) { call(write_, LogLevel::Info, message); }
  void warn(const std::string &message) {
    if (!write_)
      std::fprintf(stderr, "hotshape: warning: %s\n", message.c_str());
    call(write_, LogLevel::Warning, message);
  }
  /// Adds to `ready` and reports it in one step, so that reports never go backwards.
  void progress(int64_t &ready, int64_t added, int64_t total) {
    std::scoped_lock lock(mutex_);
    ready = std::min(ready + added, total);
    call(progress_, static_cast<int>(ready), static_cast<int>(total));
  }

private:
  template <typename Callback, typename... Arguments>
  void call(const Callback &callback, const Arguments &...arguments) {
    if (!callback)
      return;
    std::scoped_lock lock(mutex_);
    try {
      callback(arguments...);
    } catch (...) { // NOLINT(bugprone-empty-catch): on our own threads nobody could receive it.
    }
  }

  std::function<void(LogLevel, const std::string &)> write_;
  std::function<void(int, int)> progress_;
  std::recursive_mutex mutex_;
};

} // namespace hotshape
