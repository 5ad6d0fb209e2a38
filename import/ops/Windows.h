#pragma once

#include "import/Converter.h"

namespace hotshape::onnx {

/// How a kernel moves over the spatial axes.
struct Window {
  Ints kernel, strides, dilations;
  Sizes before, after;

  /// From the node's attributes, for an input of these spatial sizes.
  static Window read(const Call &call, const Ints &kernel, const Sizes &spatial);

  int64_t rank() const { return std::ssize(kernel); }
  /// From the kernel's first cell to its last.
  SizeExpr reach(int64_t axis) const { return (SizeExpr(kernel[axis]) - 1) * dilations[axis] + 1; }
};

/// The spatial sizes of a convolution's weights, which must be fixed.
Ints kernelOf(Value weights);
/// One per channel, if there is a bias.
Value addBias(Value y, Value bias);
/// Convolves with the node's attributes, and adds the bias if there is one.
Value convolve(const Call &call, Value x, Value weights, Value bias);

} // namespace hotshape::onnx
