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

void CompileRequest::list() {
  std::scoped_lock lock(mutex_);
  if (isListed())
    return;
  jobs_ = findJobs_();
  findJobs_ = nullptr;
  isListed_.store(true, std::memory_order_release);
}

CompileService::CompileService(Build build, size_t batchSize, Journal &journal, int mostThreads)
    : build_(std::move(build)), batchSize_(batchSize), mostThreads_(mostThreads), journal_(journal),
      process_(getpid()) {
  BackgroundPass::watchProcess();
}

CompileService::~CompileService() {
  std::unique_lock lock(mutex_);
  isStopping_ = true;
  forgetThreadsAfterFork();
  lock.unlock();
  ring();
  dispatcher_ = {};
  workers_.clear();
}

int CompileService::backgroundThreads() { return std::clamp(usableCpuCount() / 4, 1, 4); }

KernelJobs CompileService::claim(const KernelJobs &jobs, size_t limit) {
  KernelJobs batch;
  for (auto job = jobs.begin(); job != jobs.end() && batch.size() < limit; ++job)
    if (isWaiting(*job)) {
      (*job)->state = State::Running;
      batch.push_back(*job);
    }
  return batch;
}

std::shared_ptr<CompileRequest> CompileService::findHottest() {
  std::shared_ptr<CompileRequest> hottest;
  std::erase_if(requests_, [&](const std::weak_ptr<CompileRequest> &weak) {
    std::shared_ptr<CompileRequest> request = weak.lock();
    if (!request || request->isDone())
      return true;
    if ((!hottest || request->heat > hottest->heat) && request->isListed() &&
        std::ranges::any_of(request->jobs(), isWaiting))
      hottest = request;
    return false;
  });
  return hottest;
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
  std::unique_lock lock(mutex_);
  int64_t threads = std::min<int64_t>(
      std::min(usableCpuCount(), std::max(1, mostThreads_ - activeWorkers_)), waiting);
  lock.unlock();
  int64_t ready = 0;
  auto work = [&] {
    size_t limit = std::min<size_t>(batchSize_, divideUp(waiting, threads));
    std::unique_lock turn(mutex_);
    for (KernelJobs batch; !(batch = claim(jobs, limit)).empty(); turn.lock()) {
      turn.unlock();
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
  lock.lock();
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

void CompileService::listRequests() {
  std::unique_lock lock(mutex_);
  // A copy, so that whoever else comes by meanwhile also waits until they are listed.
  std::vector<std::weak_ptr<CompileRequest>> unlisted = unlisted_;
  lock.unlock();
  for (const std::weak_ptr<CompileRequest> &weak : unlisted)
    if (std::shared_ptr<CompileRequest> request = weak.lock())
      request->list();
  lock.lock();
  std::erase_if(unlisted_, [](const std::weak_ptr<CompileRequest> &weak) {
    std::shared_ptr<CompileRequest> request = weak.lock();
    return !request || request->isListed();
  });
}

KernelJobs CompileService::pendingJobs() {
  listRequests();
  std::set<std::shared_ptr<KernelJob>> pending;
  std::scoped_lock lock(mutex_);
  for (const std::weak_ptr<CompileRequest> &weak : requests_)
    if (std::shared_ptr<CompileRequest> request = weak.lock(); request && request->isListed())
      for (const std::shared_ptr<KernelJob> &job : request->jobs())
        if (!job->isDone())
          pending.insert(job);
  return {pending.begin(), pending.end()};
}

void CompileService::finishRequests() { runOnAllCores(pendingJobs(), /*isAwaited=*/false); }

int64_t CompileService::pendingCount() { return std::ssize(pendingJobs()); }

void CompileService::standBy() {
  std::scoped_lock lock(mutex_);
  forgetThreadsAfterFork();
  if (!dispatcher_.valid())
    dispatcher_ = startThread([this, heard = bell_.load()] { dispatch(heard); });
}

void CompileService::submit(const std::shared_ptr<CompileRequest> &request) {
  standBy();
  std::unique_lock lock(mutex_);
  if (requests_.size() >= sweepAt_) {
    for (auto *list : {&requests_, &unlisted_})
      std::erase_if(*list, [](const auto &weak) { return weak.expired(); });
    sweepAt_ = 2 * requests_.size() + 16;
  }
  requests_.push_back(request);
  if (!request->isListed())
    unlisted_.push_back(request);
  lock.unlock();
  ring();
}

void CompileService::forgetThreadsAfterFork() {
  if (pid_t process = getpid(); std::exchange(process_, process) == process)
    return;
  // They exist only in the parent, so they can never be joined.
  workers_.push_back(std::move(dispatcher_));
  std::ignore = new std::vector(std::exchange(workers_, {}));
  activeWorkers_ = 0;
}

void CompileService::ring() {
  ++bell_;
  bell_.notify_one();
}

void CompileService::dispatch(uint32_t heard) {
  // The workers inherit it.
  lowerThreadPriority();
  while (true) {
    bell_.wait(heard);
    heard = bell_;
    BackgroundPass pass;
    if (std::scoped_lock lock(mutex_); !pass || isStopping_)
      return;
    try {
      listRequests();
      startWorkers();
    } catch (const std::exception &error) {
      journal_.log.warn(std::string("background compiles could not be started: ") + error.what());
    }
  }
}

void CompileService::startWorkers() {
  std::erase_if(workers_, [](const std::future<void> &worker) {
    return worker.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  std::unique_lock lock(mutex_);
  int wanted = activeWorkers_ < backgroundThreads() && findHottest()
                   ? backgroundThreads() - activeWorkers_
                   : 0;
  activeWorkers_ += wanted;
  lock.unlock();
  for (; wanted > 0; --wanted) {
    if (std::future<void> worker = startThread([this] { workInBackground(); }); worker.valid()) {
      workers_.push_back(std::move(worker));
      continue;
    }
    lock.lock();
    activeWorkers_ -= wanted;
    return;
  }
}

void CompileService::workInBackground() {
  while (true) {
    BackgroundPass pass;
    std::unique_lock lock(mutex_);
    std::shared_ptr<CompileRequest> hottest = pass && !isStopping_ ? findHottest() : nullptr;
    KernelJobs batch = hottest ? claim(hottest->jobs(), batchSize_) : KernelJobs();
    hottest = nullptr; // Holding it would keep it from being withdrawn.
    if (batch.empty()) {
      --activeWorkers_;
      return;
    }
    lock.unlock();
    run(batch, /*isAwaited=*/false);
  }
}

} // namespace hotshape
