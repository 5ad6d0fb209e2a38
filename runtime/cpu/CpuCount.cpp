#include "runtime/cpu/CpuCount.h"

#include <algorithm>
#include <fstream>
#include <sched.h>
#include <thread>
#include <unistd.h>

namespace hotshape {

std::optional<int> cgroupCpuQuota(const std::filesystem::path &root) {
  std::optional<int> tightest;
  auto consider = [&](int64_t quota, int64_t period) {
    // Rounded down: a thread more than the quota pays for gets all of them throttled.
    if (quota > 0 && period > 0) {
      auto count = static_cast<int>(std::clamp<int64_t>(quota / period, 1, CPU_SETSIZE));
      tightest = std::min(tightest.value_or(count), count);
    }
  };
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    bool isUnified = line.starts_with("0::");
    if (!isUnified && line.find(":cpu:") == std::string::npos &&
        line.find("cpu,") == std::string::npos && line.find(",cpu:") == std::string::npos)
      continue;
    std::filesystem::path group = line.substr(std::min(line.find('/'), line.size()));
    for (group = group.relative_path();; group = group.parent_path()) {
      int64_t quota = 0, period = 0;
      if (isUnified) {
        std::ifstream(root / "sys/fs/cgroup" / group / "cpu.max") >> quota >> period;
      } else {
        std::ifstream(root / "sys/fs/cgroup/cpu" / group / "cpu.cfs_quota_us") >> quota;
        std::ifstream(root / "sys/fs/cgroup/cpu" / group / "cpu.cfs_period_us") >> period;
      }
      consider(quota, period);
      if (group.empty())
        break;
    }
  }
  return tightest;
}

int usableCpuCount() {
  static const int kCount = [] {
    cpu_set_t mask;
    int count = sched_getaffinity(getpid(), sizeof(mask), &mask) == 0
                    ? CPU_COUNT(&mask)
                    : static_cast<int>(std::thread::hardware_concurrency());
    return std::max(1, std::min(count, cgroupCpuQuota("/").value_or(count)));
  }();
  return kCount;
}

} // namespace hotshape
