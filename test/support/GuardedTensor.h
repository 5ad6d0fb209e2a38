#pragma once

#include "hotshape/device.h"

namespace hotshape::test {

/// A tensor in a device's memory between two margins. All that is not an element holds a byte that
/// reads as NaN, so a stray read spoils the result and a stray write is seen.
class GuardedTensor {
public:
  /// A copy with the same strides. Without data, the elements start as the margins do.
  GuardedTensor(const Device &device, const TensorView &host);

  const TensorView &view() const { return view_; }
  /// Fails the test if a margin has changed.
  Tensor download() const;

private:
  Device device_;
  DeviceTensor memory_;
  TensorView view_;
  int64_t firstElement_ = 0;
};

} // namespace hotshape::test
