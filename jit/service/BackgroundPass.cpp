#include "jit/service/BackgroundPass.h"

#include <condition_variable>
#include <mutex>
#include <pthread.h>
#include <unistd.h>

namespace hotshape {
namespace {

/// A log callback may itself fork or exit.
thread_local int ownPasses = 0;

struct Gate {
  std::mutex mutex;
  std::condition_variable changed;
  int passes = 0, forks = 0;
  bool isExiting = false;

  template <typename Change>
  void update(Change change) {
    std::scoped_lock lock(mutex);
    change();
    changed.notify_all();
  }
  void waitForPasses() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return passes == ownPasses; });
  }
};

/// Never destroyed. The child of a fork gets a new one.
Gate *gate = nullptr;

struct ExitGuard {
  ~ExitGuard() {
    gate->update([] { gate->isExiting = true; });
    gate->waitForPasses();
  }
};

void beforeFork() {
  gate->update([] { ++gate->forks; });
  gate->waitForPasses();
}

void afterForkInParent() {
  gate->update([] { --gate->forks; });
}

void openNewGate() { gate = new Gate{.passes = ownPasses}; }

} // namespace

void BackgroundPass::watchProcess() {
  static std::once_flag isWatching;
  std::call_once(isWatching, [] {
    openNewGate();
    pthread_atfork(beforeFork, afterForkInParent, openNewGate);
  });
  static const ExitGuard kLate;
  // The main thread's own objects go before every static one, even those made during a compile.
  if (gettid() == getpid()) {
    thread_local const ExitGuard kEarly;
  }
}

BackgroundPass::BackgroundPass() {
  std::unique_lock lock(gate->mutex);
  gate->changed.wait(lock, [] { return gate->forks == 0; });
  isValid_ = !gate->isExiting;
  ++gate->passes;
  ++ownPasses;
}

BackgroundPass::~BackgroundPass() {
  gate->update([] { --gate->passes; });
  --ownPasses;
}

} // namespace hotshape
