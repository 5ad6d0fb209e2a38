#pragma once

#include "jit/codegen/CodeGenerator.h"
#include "jit/service/Journal.h"

#include <algorithm>
#include <condition_variable>
#include <future>

namespace hotshape {

/// A compiled kernel, as the cache and bundles hold it.
struct KernelImage {
  LaunchInfo info;
  KernelCode code;
};

/// One variant of one kernel. All who want it share the job, and so the compile.
struct KernelJob {
  enum class State : uint8_t { Waiting, Running, Ready, Failed };

  KernelJob(int kernel, KernelVariant variant) : kernel(kernel), variant(std::move(variant)) {}
  bool isReady() const { return state == State::Ready; }
  bool isDone() const { return state >= State::Ready; }

  const int kernel;
  const KernelVariant variant;
  /// Is built instead if `variant`, which was tuned for other sizes, cannot be.
  std::optional<KernelVariant> fallback;
  std::atomic<State> state = State::Waiting;
  /// Whoever runs the job writes these. A bundle supplies the image beforehand.
  std::shared_ptr<const KernelImage> image;
  std::shared_ptr<const LoadedKernel> loaded;
  std::string error;
};

using KernelJobs = std::vector<std::shared_ptr<KernelJob>>;

/// Jobs that one shape waits for. Dropping the last reference withdraws them.
struct CompileRequest {
  explicit CompileRequest(KernelJobs jobs) : jobs(std::move(jobs)) {}
  bool isDone() const {
    return std::all_of(jobs.rbegin(), jobs.rend(), [](auto &job) { return job->isDone(); });
  }

  const KernelJobs jobs;
  /// The hottest request goes first.
  std::atomic<int64_t> heat = 0;
};

/// Thrown for a kernel that would have to be compiled, where that is not allowed.
class CompilingForbidden : public Error {
public:
  using Error::Error;
};

/// Runs one model's jobs: on all cores for a caller who waits, and otherwise at low priority. It
/// has threads only while it has work.
class CompileService {
public:
  /// Does all of the jobs, or throws. Several threads call it at once.
  using Build = std::function<void(std::span<KernelJob *const>)>;

  /// `build` gets at most `batchSize` jobs at a time.
  CompileService(Build build, size_t batchSize, Journal &journal);
  /// Drops what is queued, and waits for what is running.
  ~CompileService();

  static int backgroundThreads();

  /// Returns when all are ready, or throws the error of one. Jobs that had failed are tried again.
  void finish(const KernelJobs &jobs);
  void submit(const std::shared_ptr<CompileRequest> &request);
  /// Returns when all requests are done. Failures are logged.
  void finishRequests();
  int64_t pendingCount();

private:
  KernelJobs claim(const KernelJobs &jobs, size_t limit);
  KernelJobs claimHottest();
  KernelJobs pendingJobs();
  void runOnAllCores(const KernelJobs &jobs, bool isAwaited);
  void run(const KernelJobs &batch, bool isAwaited);
  bool runFallback(KernelJob &job, const std::exception &cause, bool isAwaited);
  void settle(const KernelJobs &batch, KernelJob::State state, const std::string &error = {});
  void forgetThreadsAfterFork();
  void workInBackground();

  Build build_;
  size_t batchSize_;
  Journal &journal_;

  std::mutex mutex_;
  std::condition_variable jobEnded_;
  std::vector<std::weak_ptr<CompileRequest>> requests_;
  size_t sweepAt_ = 0;
  std::vector<std::future<void>> workers_;
  pid_t process_;
  int activeWorkers_ = 0;
  bool isStopping_ = false;
};

} // namespace hotshape
