#include "passes/backend/Polynomial.h"

#include <cmath>
#include <numbers>

namespace hotshape::backend {
namespace {

std::vector<double> interpolate(Polynomial::Function function, long double low, long double high,
                                int degree) {
  std::vector<long double> points, terms;
  for (int i = 0; i <= degree; ++i) {
    long double angle = std::numbers::pi_v<long double> * (i + 0.5L) / (degree + 1);
    points.push_back((low + high) / 2 - (high - low) / 2 * std::cos(angle));
    terms.push_back(function(points.back()));
  }
  // Newton's divided differences, which are then multiplied out in place.
  for (int order = 1; order <= degree; ++order)
    for (int i = degree; i >= order; --i)
      terms[i] = (terms[i] - terms[i - 1]) / (points[i] - points[i - order]);
  for (int order = degree - 1; order >= 0; --order)
    for (int i = order; i < degree; ++i)
      terms[i] -= points[order] * terms[i + 1];
  return {terms.begin(), terms.end()};
}

} // namespace

Polynomial::Polynomial(Function function, double low, double high, Degrees degrees)
    : f32_(interpolate(function, low, high, degrees.f32)),
      f64_(interpolate(function, low, high, degrees.f64)) {}

Polynomial Polynomial::forOdd(Function function, double limit, Degrees degrees) {
  auto ofSquare = [&](long double z) { return function(std::sqrt(z)) / std::sqrt(z); };
  return {ofSquare, 0, limit * limit, degrees};
}

} // namespace hotshape::backend
