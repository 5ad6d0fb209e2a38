// The solution libraries of Tensile, which rocBLAS ships.
#pragma once

#include "hotshape/gemm.h"

namespace hotshape {

/// What a library may ask about a call, besides its geometry.
struct TensileQuery {
  std::string chip = "gfx900";
  int computeUnits = 0;
  double alpha = 1, beta = 1;
  /// By default it is set for f16 and bf16, whose sums Hotshape keeps in f32.
  std::optional<bool> highPrecisionAccumulate = {};
  bool deterministic = false;

  bool operator==(const TensileQuery &) const = default;
};

/// The description of one of Tensile's kernels. Its m and n are those of the canonical geometry.
struct TensileSolution {
  std::string name;
  int64_t index = 0;
  std::array<int, 2> macroTile = {1, 1}, threadTile = {1, 1};
  std::array<int, 3> workGroup = {1, 1, 1};
  int depthU = 1, globalSplitU = 1, workGroupMapping = 1;

  /// For any chip that Hotshape knows, and not only the one that it was found for.
  TranslatedSchedule toSchedule(ElementType type, std::string_view chip) const;
};

/// Copies share everything, and any number of threads may use one.
class TensileLibrary {
public:
  class Impl;

  /// Reads YAML or MessagePack. A name that is no file is tried with `.dat`, then with `.yaml`.
  static TensileLibrary load(const std::filesystem::path &file);
  /// Whether the name ends in `.dat`, `.yaml` or `.yml`, or `load` would make it so.
  static bool isNamedBy(const std::filesystem::path &file);

  /// Without those in the files that placeholders name.
  const std::vector<TensileSolution> &solutions() const;
  /// Null if there is none. The answer lasts as long as the library, and is remembered.
  const TensileSolution *findBestSolution(const GemmGeometry &geometry,
                                          const TensileQuery &query = {}) const;

private:
  explicit TensileLibrary(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

} // namespace hotshape
