#pragma once

#include "runtime/Executor.h"

namespace hotshape {

/// What happened when, between `start` and `stop`. Any thread may add to it.
class Trace {
public:
  bool isRecording() const { return isRecording_.load(std::memory_order_relaxed); }
  void start();
  void add(const char *category, std::string name, std::string detail, LaunchTime time);
  /// Writes Trace Event JSON.
  void stop(const std::filesystem::path &file);

private:
  struct Event {
    const char *category;
    std::string name, detail;
    LaunchTime time;
    int thread;
  };

  std::atomic<bool> isRecording_ = false;
  std::mutex mutex_;
  Clock::time_point origin_;
  std::vector<Event> events_;
};

/// Where all parts of one model tell what they do.
struct Journal {
  explicit Journal(const CompileOptions &options = {}) : log(options) {}

  /// Counts, logs and traces a compile that has just ended.
  void noteCompile(const std::string &what, const std::string &detail, Clock::time_point start);
  /// The counters that concern compiling.
  Statistics statistics() const;

  Log log;
  Trace trace;
  std::atomic<int64_t> kernelsCompiled = 0, kernelsFromCache = 0, kernelsFromBundle = 0,
                       plansCompiled = 0, failedCompiles = 0;
  std::atomic<double> compileSeconds = 0;
};

} // namespace hotshape
