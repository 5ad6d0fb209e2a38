// The math functions in f32 and f64, for all back ends. Each gives what the C function of its name
// gives at zeros, infinities and NaN, and takes and gives denormal numbers.
#pragma once

#include "passes/backend/Lanes.h"

#include <limits>

namespace hotshape::backend {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// The unevaluated sum of two floats, for twice the precision.
struct Pair {
  Lanes high, low;
};

inline Pair exactSum(Lanes a, Lanes b) {
  Lanes sum = a + b, fromB = sum - a;
  return {sum, (a - (sum - fromB)) + (b - fromB)};
}

inline Pair exactProduct(Lanes a, Lanes b) {
  Lanes product = a * b;
  return {product, fma(a, b, -product)};
}

Lanes exp(Lanes x);
Lanes exp2(Lanes x);
/// On a GPU one instruction, which gives zero for a denormal number.
Lanes quickExp2(Lanes x);
Lanes expm1(Lanes x);
Lanes log(Lanes x);
Lanes log1p(Lanes x);
Lanes pow(Lanes x, Lanes y);
Lanes rsqrt(Lanes x);
Lanes erf(Lanes x);

/// On a GPU, within 1e-6 of erf and tanh. That is no relative bound near zero.
Lanes roughErf(Lanes x);
Lanes roughTanh(Lanes x);
/// On a GPU, within 5e-6 of its value, and zero in place of a denormal number.
Lanes roughExp(Lanes x);

Lanes sinh(Lanes x);
Lanes cosh(Lanes x);
Lanes tanh(Lanes x);
Lanes asinh(Lanes x);
Lanes acosh(Lanes x);
Lanes atanh(Lanes x);

/// These three branch to a loop if a lane is huge.
Lanes sin(Lanes x);
Lanes cos(Lanes x);
Lanes tan(Lanes x);
Lanes asin(Lanes x);
Lanes acos(Lanes x);
Lanes atan(Lanes x);
/// Exact. Loops once for each 20 bits of the quotient, or 48 in f64.
Lanes fmod(Lanes x, Lanes y);

} // namespace hotshape::backend
