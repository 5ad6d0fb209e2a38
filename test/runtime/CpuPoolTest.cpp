#include "runtime/cpu/CpuPool.h"

#include "hotshape/error.h"
#include "runtime/Strides.h"
#include "runtime/cpu/CpuCount.h"

#include <gmock/gmock.h>

#include <fstream>
#include <random>
#include <thread>
#include <unistd.h>

namespace hotshape {
namespace {

/// More than most test machines have cores, so that helpers lose theirs in mid-launch.
const bool kHasFiveThreads = (CpuPool::setThreadCount(5), true);

void countVisits(const uint64_t *slots, int64_t first, int64_t end, void *local) {
  EXPECT_EQ(addressOf(local) % 64, 0);
  static_cast<char *>(local)[slots[1] - 1] = 1;
  for (int64_t block = first; block < end; ++block)
    ++static_cast<int *>(pointerTo(slots[0]))[block];
}

TEST(CpuPool, RunsEachBlockOnceForManyCallers) {
  std::vector<std::jthread> callers(8);
  for (int number = 0; std::jthread &caller : callers)
    caller = std::jthread([seed = number++] {
      std::mt19937 random(seed);
      for (int call = 0; call < 50; ++call) {
        CpuPool::Session session(1'000'000);
        for (int launch = 0; launch < 10; ++launch) {
          std::vector<int> visits(1 + random() % 300);
          std::array<uint64_t, 2> slots{addressOf(visits.data()), 1 + random() % 10'000};
          session.run({countVisits, slots.data(), std::ssize(visits), int64_t{1} << random() % 24,
                       static_cast<int64_t>(slots[1])});
          ASSERT_EQ(std::ranges::count(visits, 1), visits.size());
        }
      }
    });
}

TEST(CpuPool, AllThreadsTakePart) {
  static std::atomic<int> arrived;
  arrived = 0;
  // This ends only once five threads are inside it.
  auto meet = [](const uint64_t *, int64_t, int64_t, void *) {
    for (++arrived; arrived < 5;)
      std::this_thread::yield();
  };
  CpuPool::Session(1'000'000).run({meet, nullptr, 5, 1'000'000, 0});
  EXPECT_EQ(arrived, 5);
}

TEST(CpuPool, TinyWorkStaysOnTheCaller) {
  static std::vector<std::pair<int64_t, int64_t>> ranges;
  ranges.clear();
  auto note = [](const uint64_t *, int64_t first, int64_t end, void *) {
    ranges.emplace_back(first, end);
  };
  CpuPool::Session(10'000).run({note, nullptr, 100, 10'000, 0});
  EXPECT_THAT(ranges, testing::ElementsAre(std::pair(0, 100)));
}

/// Besides the caller.
int countRunningThreads() {
  int running = -1;
  for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    running += status.find(") R ") != std::string::npos ? 1 : 0;
  }
  return running;
}

TEST(CpuPool, HelpersSleepOnceTheWorkIsDoneAndTinyWorkLetsThem) {
  auto nothing = [](const uint64_t *, int64_t, int64_t, void *) {};
  CpuPool::Session(1'000'000).run({nothing, nullptr, 5, 1'000'000, 0});
  auto patience = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  for (int quietLooks = 0; quietLooks < 10; std::this_thread::yield()) {
    ASSERT_LT(std::chrono::steady_clock::now(), patience) << "a helper keeps spinning";
    CpuPool::Session(10'000).run({nothing, nullptr, 100, 10'000, 0});
    quietLooks = countRunningThreads() == 0 ? quietLooks + 1 : 0;
  }
}

TEST(CpuCount, FollowsTheAffinity) {
  GTEST_FLAG_SET(death_test_style, "threadsafe"); // The count is taken once in a process.
  auto countOnOneCore = [] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    std::_Exit(sched_setaffinity(0, sizeof(one), &one) == 0 ? usableCpuCount() : 0);
  };
  EXPECT_EXIT(countOnOneCore(), testing::ExitedWithCode(1), "");
}

TEST(CpuPool, TheThreadCountIsSetOnce) {
  EXPECT_NO_THROW(CpuPool::setThreadCount(5));
  EXPECT_THROW(CpuPool::setThreadCount(2), Error);
  EXPECT_THROW(CpuPool::setThreadCount(0), Error);
}

std::optional<int> quotaWith(const std::map<std::string, std::string> &files) {
  std::filesystem::path root = testing::TempDir() + "hotshape-cgroup-" + std::to_string(getpid());
  for (const auto &[name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  std::optional<int> quota = cgroupCpuQuota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CpuCount, FollowsTheTightestCgroup) {
  EXPECT_EQ(quotaWith({}), std::nullopt);
  EXPECT_EQ(quotaWith({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
  EXPECT_EQ(quotaWith({{"proc/self/cgroup", "0::/a/b\n"},
                       {"sys/fs/cgroup/a/b/cpu.max", "800000 100000\n"},
                       {"sys/fs/cgroup/a/cpu.max", "350000 100000\n"}}),
            3);
  EXPECT_EQ(quotaWith({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
}

} // namespace
} // namespace hotshape
