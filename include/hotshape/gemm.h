// Matrix products in the manner of BLAS: C = alpha * A * B + beta * C, in place.
#pragma once

#include "hotshape/bundle.h"

#include <array>

namespace hotshape {

enum class GemmMatrix : uint8_t { A, B, C };

/// Where the elements of one matrix lie: `lines` stretches of `length` adjacent elements.
struct MatrixLayout {
  /// Whether a line is a row, and not a column.
  bool isRowMajor = true;
  int64_t lines = 0, length = 0, leadingDimension = 0;
  int64_t batch = 1, batchStride = 0;

  int64_t position(int64_t inBatch, int64_t row, int64_t column) const {
    return inBatch * batchStride +
           (isRowMajor ? row * leadingDimension + column : column * leadingDimension + row);
  }
  /// From the first element to the last, both included.
  int64_t reach() const;
};

/// A is always m by k, B k by n and C m by n. The flags say only how they are stored.
struct GemmGeometry {
  int64_t m = 0, n = 0, k = 0;
  int64_t lda = 0, ldb = 0, ldc = 0;
  bool transposeA = false, transposeB = false, transposeC = false, columnMajor = true;
  /// Of A, B and C: f16, bf16, f32 or f64. Narrow floats are summed in f32.
  ElementType type = ElementType::F32;
  int64_t batch = 1;
  /// From one matrix of a batch to the next. By default it is the leading dimension times the
  /// number of lines. A's and B's may be 0.
  std::optional<int64_t> strideA = {}, strideB = {}, strideC = {};
  /// The elements of scratch memory that a HyPas may ask for. No kernel needs any from the caller.
  int64_t workspace = 0;

  /// Reads `tC0_tA0_tB0_colMaj0_m81_n71_k58_lda67_ldb81_ldc83_ws0_f32`, or `81x71x58`.
  static GemmGeometry parse(std::string_view text);
  std::string str() const;

  /// With the least leading dimensions, and the default strides.
  GemmGeometry packed() const;
  /// The same product with `columnMajor` set and `transposeC` clear. Unless C lies by columns
  /// already, that exchanges A with B and m with n.
  GemmGeometry canonical() const;
  MatrixLayout layout(GemmMatrix matrix) const;
  double flops() const;
  /// Throws an error that names the field at fault.
  void check() const;

  bool operator==(const GemmGeometry &) const = default;
};

/// The buffers are dense, of any rank, and lie in the memory of the `Gemm`'s device. No element of
/// C may be one of A or B too.
struct GemmArguments {
  TensorView a, b, c;
  /// If beta is 0, C is not read.
  double alpha = 1, beta = 0;
  /// The elements in each buffer before its matrix.
  int64_t offsetA = 0, offsetB = 0, offsetC = 0;
};

/// Runs products of any geometry at once, and specialises those that recur, as a `Model` does with
/// shapes. Copies share everything, and any number of threads may use one.
class Gemm {
public:
  class Impl;

  explicit Gemm(const CompileOptions &options = {});

  const Device &device() const;

  /// Returns when C is written. Nothing but C's own elements is.
  void run(const GemmGeometry &geometry, const GemmArguments &arguments) const;
  /// As `Model::enqueue`. On a GPU, a new pair of alpha and beta costs a small upload first.
  Call enqueue(const GemmGeometry &geometry, const GemmArguments &arguments,
               const Stream &stream) const;
  /// Times the kernel that serves the call now. It runs many times, so C ends up undefined.
  /// Returns nothing if C is empty.
  std::optional<KernelTime> profile(const GemmGeometry &geometry, const GemmArguments &arguments,
                                    int repeats = 10) const;
  /// Returns once nothing is left to compile in the background.
  void waitUntilSettled() const;

private:
  std::shared_ptr<Impl> impl_;
};

/// The options' target as a chip, which need not be present. Fills in `chip` and `computeUnits`.
DeviceInfo describeChip(const CompileOptions &options);

struct GemmKernelReport : KernelReport {
  std::string schedule;
  int64_t blocks = 0;
};

/// Compiles the kernel of the pinned tier, or else the specialised one. It needs no device.
GemmKernelReport compileGemm(const GemmGeometry &geometry, const CompileOptions &options = {},
                             double beta = 1);

/// The call that the accuracy test and the benchmark make.
struct GemmTrial {
  double alpha = 0.415693029182345929, beta = -0.3141501101001011;
  /// The elements before and after the matrix in the buffers of A, B and C.
  std::array<int64_t, 3> offsets = {}, tails = {};
  uint64_t seed = 0;

  /// With offsets and tails that leave nothing aligned.
  static GemmTrial padded() { return {.offsets = {11, 17, 13}, .tails = {67, 15, 29}}; }
};

struct GemmAccuracy {
  bool passed = true;
  /// The largest |result - reference| / (|alpha| |A| |B| + |beta| |C|), after an allowance for
  /// rounding to a narrow float. It is infinite if a result is not finite, or a gap has changed.
  double error = 0, limit = 0;
  /// How many elements were compared with the reference: all, but for a huge product.
  int64_t compared = 0;
  /// The first few elements at fault.
  std::vector<std::string> faults = {};
};

/// Runs one product on repeatable data, and judges it with `judgeGemm`. If beta is 0, C starts as
/// NaN.
GemmAccuracy testGemmAccuracy(const Gemm &gemm, const GemmGeometry &geometry,
                              const GemmTrial &trial = {});
/// Compares `result`, the whole buffer of C after a call, with a reference computed in f64 from
/// `before`, whose buffers are in host memory.
GemmAccuracy judgeGemm(const GemmGeometry &geometry, const GemmArguments &before,
                       const Tensor &result);

/// Runs go on while either minimum is unmet, or while neither maximum is reached.
struct HaltRule {
  int64_t minRuns = 5, maxRuns = 1000;
  double minSeconds = 0, maxSeconds = 1;

  bool wantsMore(int64_t runs, double seconds) const {
    return runs < minRuns || seconds < minSeconds || (runs < maxRuns && seconds < maxSeconds);
  }
};

/// The kernel's time in each run, in microseconds and sorted, once its tier has settled.
std::vector<double> benchmarkGemm(const Gemm &gemm, const GemmGeometry &geometry,
                                  const HaltRule &halt = {}, const GemmTrial &trial = {});

/// A schedule for `CompileOptions::schedules` that was made from another project's description. Its
/// n is the axis along which C is contiguous, so for a C that lies by columns m and n are
/// exchanged.
struct TranslatedSchedule {
  /// Has every key, so that it replaces the heuristic's whole.
  std::string schedule;
  /// What had no counterpart, or an inexact one.
  std::vector<std::string> notes = {};
};

/// MIOpenGEMM's hyper-parameters. Keys that are left out are free, so it also serves as
/// constraints.
struct HyPas {
  /// The values by key: for the m side, for the n side, and those common to both.
  std::map<std::string, int> a, b, common;

  /// Reads `A_MIC4_PAD1__B_MIC2__C_UNR16`. Any key or part may be missing.
  static HyPas parse(std::string_view text);
  static HyPas parse(std::string_view a, std::string_view b, std::string_view common);
  std::string str() const;

  /// With a value for every key. If none is valid, throws an error that names the rule.
  HyPas completedFor(const GemmGeometry &geometry, std::string_view chip) const;
  /// Of the completed form.
  TranslatedSchedule toSchedule(const GemmGeometry &geometry, std::string_view chip) const;

  bool operator==(const HyPas &) const = default;
};

/// One product that a user asks for.
struct GemmCase {
  GemmGeometry geometry;
  std::optional<double> alpha = {}, beta = {};
  std::optional<HyPas> hypas = {};
  /// What a benchmark's command line asks for besides the product.
  std::vector<std::string> notes = {};

  /// Reads a geometry, which a HyPas may follow, or a command line of rocblas-bench or
  /// hipblaslt-bench.
  static GemmCase parse(std::string_view line);
};

struct GemmList {
  std::vector<GemmCase> cases;
  /// For each logged command line that is no product of one float type: its place, and why.
  std::vector<std::string> skipped;

  /// One case a line. Blank lines and those that start with `#` are passed over.
  static GemmList read(const std::filesystem::path &file);
};

} // namespace hotshape
