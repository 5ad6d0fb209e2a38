#pragma once

#include "hotshape/tensor.h"

#include <optional>
#include <string>

namespace hotshape {

struct Comparison {
  bool agrees = true;
  /// For floats, the largest error over the largest finite reference value. Infinite where a type,
  /// a shape, an integer, a NaN or an infinity differs.
  double error = 0;
  /// If they disagree: where, and the two values.
  std::string difference;
};

/// 1e-4 for f32, 1e-2 for f16, 5e-2 for bf16, 1e-10 for f64 and 0 for the rest.
double defaultTolerance(ElementType type);

/// Two tensors agree if their types, shapes and integers are equal, NaNs and infinities lie in the
/// same places, and `Comparison::error` is within the tolerance.
Comparison compare(const Tensor &actual, const Tensor &reference,
                   std::optional<double> tolerance = std::nullopt);

} // namespace hotshape
