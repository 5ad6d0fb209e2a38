#pragma once

#include "core/Layout.h"
#include "hotshape/element_type.h"

#include <span>

namespace hotshape {

enum class Backend : uint8_t { Cpu, Amd, Nvidia };

/// One way to compute `D[m][n] += A[m][k] * B[k][n]`.
struct MatrixInstruction {
  enum class Family : uint8_t { Mfma, Wmma, MmaSync, Wgmma };
  std::string name;
  Family family;
  ElementType input;
  int m, n, k;
  /// Axis 0 is m for `a` and n for `b`, and axis 1 is k. For `d` they are m and n.
  Layout a, b, d;

  /// How many threads carry it out together.
  int64_t threads() const { return d.count(Layout::Owner::Thread); }
};

/// A row of the chip table: all that the kernel generator knows about a target.
struct Chip {
  /// "gfx942", "sm_90a", or for the CPU "avx512", "avx2" and "portable".
  std::string name;
  Backend backend = Backend::Cpu;
  int waveSize = 1;
  /// Of the usual product with this chip; a device puts in its own number. Threads, on the CPU.
  int computeUnits = 1;
  /// The most that one block may use. On the CPU, the scratch memory of one thread.
  int64_t sharedBytes = 0;
  /// Of one thread: 32-bit registers on a GPU, vector registers on the CPU.
  int registers = 0;
  /// The widest load of one thread.
  int vectorBytes = 16;
  /// Best first for each input type. Plain FMA, which every chip has, is left out.
  std::vector<MatrixInstruction> instructions;

  /// Whether a kernel can start while the one before it ends.
  bool overlapsLaunches = false;

  /// What the blocks on one compute unit share. Known for AMD chips, whose units have four SIMDs.
  struct Unit {
    /// Of one lane of one SIMD, and the multiple in which waves get them.
    int registers = 0, registerStep = 1;
    int wavesPerSimd = 0;
    int64_t sharedBytes = 0;
    int sharedBanks = 32;
  } unit;
  /// Each has its own cache. They take turns at the blocks of a launch.
  int dies = 1;

  /// How many waves of a kernel can be on one SIMD at once, if `unit` is known.
  int occupancy(int threads, int registersPerThread, int64_t sharedBytesPerBlock) const;
  bool isGpu() const { return backend != Backend::Cpu; }
  /// Null if there is none.
  const MatrixInstruction *findInstruction(std::string_view wanted) const;
  const MatrixInstruction *bestInstruction(ElementType input) const;
};

std::span<const Chip> allChips();
/// Ignores features, as in "gfx90a:sramecc+:xnack-". Throws an error that lists the known chips.
const Chip &findChip(std::string_view name);
/// The row with the widest vectors that this processor runs.
const Chip &hostChip();

} // namespace hotshape
