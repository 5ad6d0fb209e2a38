#pragma once

#include "hotshape/element_type.h"

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

namespace hotshape {

constexpr size_t kMaxRank = 16;

using Shape = std::vector<int64_t>;

enum class Memory : uint8_t { Host, Device };

/// Somebody else's elements. The view owns nothing but its shape and strides.
struct TensorView {
  /// The element whose indices are all zero.
  void *data = nullptr;
  ElementType type = ElementType::F32;
  Shape shape;
  /// In elements; any sign. Empty means dense and row-major.
  Shape strides = {};
  Memory memory = Memory::Host;

  bool isDense() const;
};

/// Dense, row-major elements in host memory. Copies share the elements.
class Tensor {
public:
  Tensor() = default;
  /// The elements start undefined. Throws if a size is negative or the memory cannot be had.
  Tensor(ElementType type, Shape shape);
  /// Adopts elements that `data` keeps alive.
  Tensor(ElementType type, Shape shape, std::shared_ptr<void> data);

  /// Converts `values`, given in row-major order, to `type`.
  static Tensor fromValues(ElementType type, Shape shape, std::span<const double> values);
  static Tensor fromValues(ElementType type, Shape shape, std::initializer_list<double> values);
  /// Repeatable data from a xorshift generator. Floats are multiples of 1/16 in [-1, 1).
  static Tensor generate(ElementType type, Shape shape, uint64_t seed = 0);
  /// A dense copy of a view of host memory.
  static Tensor copyOf(const TensorView &view);

  ElementType type() const { return type_; }
  const Shape &shape() const { return shape_; }
  int64_t size() const;
  size_t bytes() const { return size() * byteSize(type_); }
  template <typename T = void>
  T *data() const {
    return static_cast<T *>(data_.get());
  }

  /// The element at a row-major position, converted.
  double get(int64_t position) const;
  /// Rounds floats to nearest. Integers are truncated and saturate, and NaN becomes 0.
  void set(int64_t position, double value);
  std::vector<double> toValues() const;

  TensorView view() const { return {data_.get(), type_, shape_}; }
  operator TensorView() const { return view(); }

private:
  ElementType type_ = ElementType::F32;
  Shape shape_ = {0};
  std::shared_ptr<void> data_;
};

} // namespace hotshape
