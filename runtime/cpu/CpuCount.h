#pragma once

#include <filesystem>
#include <optional>

namespace hotshape {

/// How many threads can run at once, by the affinity mask and the cgroup's quota.
int usableCpuCount();

/// The tightest quota of the process's cgroup and those above it, in whole CPUs. `root` stands for
/// the file system's root.
std::optional<int> cgroupCpuQuota(const std::filesystem::path &root);

} // namespace hotshape
