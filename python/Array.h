#pragma once

#include "hotshape/hotshape.h"

#include <nanobind/nanobind.h>

namespace hotshape::python {

namespace nb = nanobind;

/// NumPy's name for the type, such as "float32".
const char *dtypeName(ElementType type);
/// Imports NumPy, and ml_dtypes for bf16.
nb::object numpyDtype(ElementType type);
nb::tuple toTuple(const Shape &shape);

/// Elements that Python and Hotshape share. It is made and dropped with the GIL held.
struct Array {
  /// DLPack's device type and index.
  using Place = std::pair<int, int>;
  static constexpr Place kHost = {1, 0};

  /// Nothing if the elements are misaligned, so that the array needs a copy.
  static std::optional<Array> ofNumpy(nb::handle array, ElementType type, bool writable);
  static Array ofDlpack(nb::handle capsule, bool writable);
  /// In host memory, or else in the device's.
  static Array allocate(const Device &device, ElementType type, const Shape &shape, Place place);

  /// Throws unless a model on the device can reach the elements.
  void checkReachable(const DeviceInfo &device, const std::string &name) const;
  nb::object toDlpack() const;

  TensorView view;
  Place place = kHost;
  std::shared_ptr<void> owner;
};

} // namespace hotshape::python
