#include "runtime/cpu/CpuPool.h"

#include "core/Numbers.h"
#include "runtime/Processor.h"
#include "runtime/cpu/CpuCount.h"

#include <unsupported/Eigen/CXX11/ThreadPool>

#include <chrono>
#include <pthread.h>
#include <sched.h>

namespace hotshape {
namespace {

constexpr size_t kCacheLine = 64;
constexpr int kMaxThreads = 1024;
/// Waking a thread costs the caller a system call.
constexpr int64_t kCyclesWorthWaking = 40'000;
/// Handing work to a thread that is awake costs a few cache misses.
constexpr int64_t kCyclesWorthSharing = 4'000;
/// Long enough to bridge the gap between two calls from an interpreter.
constexpr std::chrono::microseconds kPatience(200);

std::atomic<int> chosenThreadCount = 0;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/// Spins until `isDone`, or for `kPatience`.
template <typename IsDone>
bool spinUntil(IsDone isDone) {
  std::chrono::steady_clock::time_point deadline;
  for (int round = 0;; ++round) {
    for (int spin = 0; spin < 64; ++spin, relax())
      if (isDone())
        return true;
    auto now = std::chrono::steady_clock::now();
    if (round == 0)
      deadline = now + kPatience;
    else if (now > deadline)
      return false;
  }
}

/// Linux may wake a thread on the core of the thread that woke it, and take milliseconds to part
/// the two.
void leaveCore(int core) {
  cpu_set_t allowed;
  if (sched_getcpu() != core || sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0)
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

/// The calling thread's own memory, or null if there is not enough.
void *localMemory(int64_t bytes) {
  thread_local std::unique_ptr<void, decltype(&std::free)> memory(nullptr, std::free);
  thread_local int64_t held = -1;
  if (bytes > held) {
    memory.reset(std::aligned_alloc(kCacheLine, roundUp(bytes + 256, kCacheLine)));
    held = memory ? bytes : -1;
  }
  return memory.get();
}

} // namespace

/// One launch at a time. Each thread starts on its own share of the blocks, so that it finds the
/// last launch's results in its cache, and then helps with the others' shares.
struct CpuPool::Board {
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  static constexpr uint32_t kOpen = 1U << 31;

  /// `kOpen` while blocks are left, plus the number of helpers at work.
  alignas(kCacheLine) std::atomic<uint32_t> state = 0;
  int shareCount = 0;
  int64_t grain = 1;
  Work work{};
  alignas(kCacheLine) std::atomic<bool> isTaken = false;
  std::vector<Share> shares = std::vector<Share>(threadCount());

  bool isOpen() const { return (state.load() & kOpen) != 0; }

  void runBlocks(int thread, void *local) {
    for (int step = 0; step < shareCount; ++step) {
      Share &share = shares[(thread + step) % shareCount];
      for (int64_t first = share.next.load(std::memory_order_relaxed); first < share.end;) {
        int64_t end = std::min(share.end, first + std::max(grain, (share.end - first) / 2));
        if (!share.next.compare_exchange_weak(first, end, std::memory_order_relaxed))
          continue;
        work.kernel(work.slots, first, end, local);
        first = end;
      }
    }
    state.fetch_and(~kOpen);
  }

  bool help(int thread) {
    uint32_t seen = state.load(std::memory_order_relaxed);
    if ((seen & kOpen) == 0 || !state.compare_exchange_weak(seen, seen + 1))
      return false;
    if (void *local = localMemory(work.localBytes))
      runBlocks(thread, local);
    state.fetch_sub(1);
    return true;
  }
};

namespace {

class Helpers {
public:
  /// Never destroyed: a model in a static variable may run while the process exits.
  static Helpers &get() {
    static std::atomic<Helpers *> current = nullptr;
    // The child of a fork has none of the threads.
    [[maybe_unused]] static const int kWatchesForks =
        pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
    if (Helpers *none = nullptr; !current) {
      auto *fresh = new Helpers(CpuPool::threadCount());
      if (!current.compare_exchange_strong(none, fresh))
        delete fresh;
    }
    return *current;
  }

  /// Null if as many callers as threads are at work already.
  CpuPool::Board *takeBoard() {
    for (int index = 0; index < std::ssize(boards_); ++index)
      if (!boards_[index].isTaken.exchange(true, std::memory_order_acquire)) {
        for (int used = boardsInUse_; used <= index;)
          boardsInUse_.compare_exchange_weak(used, index + 1);
        return &boards_[index];
      }
    return nullptr;
  }

  void wake(int count) {
    for (int awake = awake_; awake < count;)
      if (awake_.compare_exchange_weak(awake, awake + 1)) {
        threads_.Schedule([this, core = sched_getcpu()] {
          leaveCore(core);
          serve();
        });
        ++awake;
      }
  }

private:
  explicit Helpers(int threads) : boards_(threads), threads_(threads - 1, false) {}

  void serve() {
    int thread = threads_.CurrentThreadId() + 1;
    auto anyBoard = [&](auto test) {
      return std::any_of(boards_.begin(), boards_.begin() + boardsInUse_, test);
    };
    while (true) {
      if (spinUntil([&] { return anyBoard([&](auto &board) { return board.help(thread); }); }))
        continue;
      // A caller who still counted this thread as awake has opened its board by now.
      --awake_;
      if (!anyBoard([](auto &board) { return board.isOpen(); }))
        return;
      ++awake_;
    }
  }

  std::vector<CpuPool::Board> boards_;
  std::atomic<int> boardsInUse_ = 0, awake_ = 0;
  Eigen::ThreadPool threads_;
};

} // namespace

int CpuPool::threadCount() {
  if (int unset = 0; chosenThreadCount == 0)
    chosenThreadCount.compare_exchange_strong(unset, std::min(usableCpuCount(), kMaxThreads));
  return chosenThreadCount;
}

void CpuPool::setThreadCount(int count) {
  if (count < 1 || count > kMaxThreads)
    throw Error("the number of CPU threads must be in [1, " + std::to_string(kMaxThreads) +
                "], but is " + std::to_string(count));
  if (int chosen = 0; !chosenThreadCount.compare_exchange_strong(chosen, count) && chosen != count)
    throw Error("the CPU pool already has " + std::to_string(chosen) +
                " threads: set their number before the first use of a device");
}

CpuPool::Session::Session(int64_t cycles) {
  if (cycles >= kCyclesWorthWaking && threadCount() > 1)
    board_ = Helpers::get().takeBoard();
}

CpuPool::Session::~Session() {
  if (board_)
    board_->isTaken.store(false, std::memory_order_release);
}

void CpuPool::Session::run(const Work &work) {
  void *local = localMemory(work.localBytes);
  if (!local)
    throw OutOfMemory("out of host memory: a kernel needs " + std::to_string(work.localBytes) +
                      " bytes for each thread");
  int64_t pieces = std::min(work.blocks, work.cycles / kCyclesWorthSharing);
  if (!board_ || pieces < 2)
    return work.kernel(work.slots, 0, work.blocks, local);

  Board &board = *board_;
  auto count = static_cast<int>(std::min(pieces, std::ssize(board.shares)));
  board.work = work;
  board.shareCount = count;
  board.grain = work.blocks / pieces;
  for (int64_t index = 0, first = 0; index < count; ++index) {
    board.shares[index].next.store(first, std::memory_order_relaxed);
    first += work.blocks / count + (index < work.blocks % count ? 1 : 0);
    board.shares[index].end = first;
  }
  board.state.store(Board::kOpen);
  Helpers::get().wake(count - 1);
  board.runBlocks(0, local);
  // A helper that is late has probably lost its core, so let it have this one.
  while (!spinUntil([&] { return board.state.load() == 0; }))
    std::this_thread::yield();
}

} // namespace hotshape
