#include "jit/service/CompileService.h"

#include "core/Numbers.h"
#include "jit/service/BackgroundPass.h"
#include "runtime/cpu/CpuCount.h"

#include <sched.h>
#include <set>
#include <sys/resource.h>
#include <unistd.h>
#include <utility>

namespace hotshape {
namespace {

using State = KernelJob::State;

/// Not the idle class: on a saturated machine hot shapes would never move up, and a starved thread
/// would hold locks that calls need.
void lowerThreadPriority() {
  constexpr int kNiceness = 10;
  sched_param parameters{};
  sched_setscheduler(0, SCHED_BATCH, &parameters);
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + kNiceness);
}

bool isWaiting(const std::shared_ptr<KernelJob> &job) { return job->state == State::Waiting; }

/// Returns an empty future if the system has no thread to spare.
template <typename Work>
std::future<void> startThread(Work work) {
  try {
    return std::async(std::launch::async, work);
  } catch (const std::system_error &) {
    return {};
  }
}

} // namespace

CompileService::CompileService(Build build, size_t batchSize, Journal &journal)
    : build_(std::move(build)), batchSize_(batchSize), journal_(journal), process_(getpid()) {
  BackgroundPass::watchProcess();
}

CompileService::~CompileService() {
  std::unique_lock lock(mutex_);
  isStopping_ = true;
  forgetThreadsAfterFork();
  lock.unlock();
  workers_.clear();
}

int CompileService::backgroundThreads() { return std::max(1, usableCpuCount() / 4); }

KernelJobs CompileService::claim(const KernelJobs &jobs, size_t limit) {
  KernelJobs batch;
  for (auto job = jobs.begin(); job != jobs.end() && batch.size() < limit; ++job)
    if (isWaiting(*job)) {
      (*job)->state = State::Running;
      batch.push_back(*job);
    }
  return batch;
}

KernelJobs CompileService::claimHottest() {
  std::shared_ptr<CompileRequest> hottest;
  std::erase_if(requests_, [&](const std::weak_ptr<CompileRequest> &weak) {
    std::shared_ptr<CompileRequest> request = weak.lock();
    if (!request || request->isDone())
      return true;
    if ((!hottest || request->heat > hottest->heat) &&
        std::ranges::any_of(request->jobs, isWaiting))
      hottest = request;
    return false;
  });
  return hottest ? claim(hottest->jobs, batchSize_) : KernelJobs();
}

void CompileService::settle(const KernelJobs &batch, State state, const std::string &error) {
  std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<KernelJob> &job : batch) {
    job->error = error;
    job->state = state;
  }
  jobEnded_.notify_all();
}

bool CompileService::runFallback(KernelJob &job, const std::exception &cause, bool isAwaited) {
  if (!job.fallback)
    return false;
  journal_.log.info(std::string("passing over the solution library's schedule: ") + cause.what());
  auto other = std::make_shared<KernelJob>(job.kernel, *job.fallback);
  run({other}, isAwaited);
  job.image = other->image;
  job.loaded = other->loaded;
  return other->isReady();
}

void CompileService::run(const KernelJobs &batch, bool isAwaited) {
  try {
    std::vector<KernelJob *> jobs;
    for (const std::shared_ptr<KernelJob> &job : batch)
      jobs.push_back(job.get());
    build_(jobs);
    settle(batch, State::Ready);
  } catch (const std::exception &error) {
    if (batch.size() > 1) { // Find out whose fault it was.
      for (const std::shared_ptr<KernelJob> &job : batch)
        run({job}, isAwaited);
      return;
    }
    if (runFallback(*batch.front(), error, isAwaited))
      return settle(batch, State::Ready);
    if (!dynamic_cast<const CompilingForbidden *>(&error)) {
      ++journal_.failedCompiles;
      if (!isAwaited)
        journal_.log.warn(
            std::string("a background compile failed, so generic code stays in use: ") +
            error.what());
    }
    settle(batch, State::Failed, error.what());
  }
}

void CompileService::runOnAllCores(const KernelJobs &jobs, bool isAwaited) {
  int64_t waiting = std::ranges::count_if(jobs, isWaiting);
  int64_t threads = std::min<int64_t>(usableCpuCount(), waiting);
  int64_t ready = 0;
  auto work = [&] {
    size_t limit = std::min<size_t>(batchSize_, divideUp(waiting, threads));
    std::unique_lock lock(mutex_);
    for (KernelJobs batch; !(batch = claim(jobs, limit)).empty(); lock.lock()) {
      lock.unlock();
      run(batch, isAwaited);
      journal_.log.progress(ready, std::ssize(batch), waiting);
    }
  };
  std::vector<std::future<void>> helpers;
  for (int64_t count = 1; count < threads; ++count)
    helpers.push_back(startThread(work));
  if (threads > 0)
    work();
  helpers.clear();
  if (ready < waiting) // Other threads took the rest.
    journal_.log.progress(ready, waiting - ready, waiting);
  std::unique_lock lock(mutex_);
  jobEnded_.wait(
      lock, [&] { return std::ranges::all_of(jobs, [](auto &job) { return job->isDone(); }); });
}

void CompileService::finish(const KernelJobs &jobs) {
  KernelJobs distinct;
  std::set<KernelJob *> seen;
  std::unique_lock lock(mutex_);
  for (const std::shared_ptr<KernelJob> &job : jobs) {
    if (job->state == State::Failed)
      job->state = State::Waiting;
    if (seen.insert(job.get()).second)
      distinct.push_back(job);
  }
  lock.unlock();
  runOnAllCores(distinct, /*isAwaited=*/true);
  lock.lock();
  for (const std::shared_ptr<KernelJob> &job : distinct)
    if (!job->isReady())
      throw Error(job->error);
}

KernelJobs CompileService::pendingJobs() {
  std::set<std::shared_ptr<KernelJob>> pending;
  std::scoped_lock lock(mutex_);
  for (const std::weak_ptr<CompileRequest> &weak : requests_)
    if (std::shared_ptr<CompileRequest> request = weak.lock())
      for (const std::shared_ptr<KernelJob> &job : request->jobs)
        if (!job->isDone())
          pending.insert(job);
  return {pending.begin(), pending.end()};
}

void CompileService::finishRequests() { runOnAllCores(pendingJobs(), /*isAwaited=*/false); }

int64_t CompileService::pendingCount() { return std::ssize(pendingJobs()); }

void CompileService::submit(const std::shared_ptr<CompileRequest> &request) {
  std::scoped_lock lock(mutex_);
  if (requests_.size() >= sweepAt_) {
    std::erase_if(requests_, [](const auto &weak) { return weak.expired(); });
    sweepAt_ = 2 * requests_.size() + 16;
  }
  requests_.push_back(request);
  forgetThreadsAfterFork();
  if (activeWorkers_ >= backgroundThreads())
    return;
  std::erase_if(workers_, [](const std::future<void> &worker) {
    return worker.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  if (std::future<void> worker = startThread([this] { workInBackground(); }); worker.valid()) {
    workers_.push_back(std::move(worker));
    ++activeWorkers_;
  }
}

void CompileService::forgetThreadsAfterFork() {
  if (std::exchange(process_, getpid()) == getpid())
    return;
  // They exist only in the parent, so they can never be joined.
  std::ignore = new std::vector(std::exchange(workers_, {}));
  activeWorkers_ = 0;
}

void CompileService::workInBackground() {
  lowerThreadPriority();
  while (true) {
    BackgroundPass pass;
    std::unique_lock lock(mutex_);
    KernelJobs batch = pass && !isStopping_ ? claimHottest() : KernelJobs();
    if (batch.empty()) {
      --activeWorkers_;
      return;
    }
    lock.unlock();
    run(batch, /*isAwaited=*/false);
  }
}

} // namespace hotshape
