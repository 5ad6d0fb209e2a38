#pragma once

#include "passes/backend/Lanes.h"

namespace hotshape::backend {

/// The polynomial that meets a function at the Chebyshev points of an interval, which is within a
/// bit of the best one. Fitting takes microseconds, so there are no tables of coefficients to
/// trust.
class Polynomial {
public:
  struct Degrees {
    int f32, f64;
  };
  using Function = llvm::function_ref<long double(long double)>;

  Polynomial(Function function, double low, double high, Degrees degrees);
  /// P such that `x * P(x * x)` is the odd `function` up to `limit`.
  static Polynomial forOdd(Function function, double limit, Degrees degrees);

  Lanes operator()(Lanes x) const { return horner(x, x.isDouble() ? f64_ : f32_); }

private:
  std::vector<double> f32_, f64_;
};

} // namespace hotshape::backend
