// Arithmetic that every room needs: overflow checks, rounding, and the narrow floats.
#pragma once

#include "hotshape/error.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

namespace hotshape {

inline int64_t checkedAdd(int64_t lhs, int64_t rhs) {
  int64_t sum = 0;
  if (__builtin_add_overflow(lhs, rhs, &sum))
    throw Error("a size overflows 64 bits");
  return sum;
}

inline int64_t checkedMul(int64_t lhs, int64_t rhs) {
  int64_t product = 0;
  if (__builtin_mul_overflow(lhs, rhs, &product))
    throw Error("a size overflows 64 bits");
  return product;
}

/// For a positive divisor and a dividend that is not negative.
constexpr int64_t divideUp(int64_t value, int64_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

constexpr int64_t roundUp(int64_t value, int64_t multiple) {
  return divideUp(value, multiple) * multiple;
}

/// Throws if a size is negative or the count overflows.
int64_t countElements(std::span<const int64_t> shape);

/// "[2, 3]"
std::string formatShape(std::span<const int64_t> shape);

inline float halfToFloat(uint16_t bits) {
  return static_cast<float>(std::bit_cast<_Float16>(bits));
}

inline uint16_t doubleToHalf(double value) {
  return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
}

inline float bfloatToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t floatToBfloat(float value) {
  if (std::isnan(value))
    return 0x7FC0;
  auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

/// Truncates towards zero and saturates. NaN becomes 0.
template <typename Integer>
Integer saturatingCast(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value))
    return 0;
  if (value >= static_cast<double>(Limits::max()))
    return Limits::max();
  if (value <= static_cast<double>(Limits::min()))
    return Limits::min();
  return static_cast<Integer>(value);
}

} // namespace hotshape
