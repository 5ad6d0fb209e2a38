// The two memories of the simulated device. A bad access throws an `Error`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace hotshape::simulator {

/// Memory that nobody has written holds this, which is a NaN in every float type.
constexpr unsigned char kUnwritten = 0xFF;

/// The host memory that kernels may touch.
class GlobalMemory {
public:
  void add(const void *start, size_t bytes);
  void remove(const void *start);
  bool contains(uintptr_t address, size_t bytes) const;
  void check(uintptr_t address, size_t bytes) const;

private:
  std::map<uintptr_t, size_t> ranges_;
};

/// One block's LDS. Two threads race if they use a byte between the same two barriers and one of
/// them changes it, even within a wave.
class SharedMemory {
public:
  explicit SharedMemory(size_t bytes) : data_(bytes, kUnwritten), uses_(bytes) {}

  void read(int thread, size_t offset, std::span<unsigned char> to);
  void write(int thread, size_t offset, std::span<const unsigned char> from);
  void passBarrier() { ++interval_; }

private:
  static constexpr int16_t kNobody = -1, kSeveral = -2;
  struct Use {
    uint32_t interval = 0;
    int16_t reader = kNobody, writer = kNobody;
  };
  std::span<Use> usesOf(size_t offset, size_t bytes);

  std::vector<unsigned char> data_;
  std::vector<Use> uses_;
  uint32_t interval_ = 0;
};

/// What one LDS instruction of one wave touches.
struct WaveAccess {
  bool isWrite = false;
  /// Of one lane, at most 16.
  int bytes = 0;
  /// The offset that each active lane uses.
  std::map<int, size_t> offsets;
};

struct BankCycles {
  int64_t needed = 0;
  /// Those of `needed` that conflicts cause.
  int64_t lost = 0;
};

/// A model: each cycle serves one group of lanes, and one word of each bank.
BankCycles countBankCycles(const WaveAccess &access, std::string_view chip);

} // namespace hotshape::simulator
