#pragma once

#include "dialects/hs/HsOps.h"

namespace hotshape::onnx {

/// Follows shape arithmetic that an exporter carries out in i32 or in floats, as in
/// `floor(float(height) * 0.5)`. `hs` itself folds only i64. Floats are taken to be exact.
class FractionTracker {
public:
  /// Notes what the op that gives `result` makes of its operands, if all of them are known.
  void observe(mlir::Value result);
  /// The elements, if they are known and whole.
  std::optional<SymbolicShape> wholeValues(mlir::Value value) const;

  struct Fraction {
    Fraction(SizeExpr numerator, int64_t denominator = 1)
        : numerator(std::move(numerator)), denominator(denominator) {}

    SizeExpr numerator;
    /// Positive.
    int64_t denominator;
  };
  using Fractions = std::vector<Fraction>;

private:
  std::optional<Fractions> find(mlir::Value value) const;

  llvm::DenseMap<mlir::Value, Fractions> known_;
};

} // namespace hotshape::onnx
