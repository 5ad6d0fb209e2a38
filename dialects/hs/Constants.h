// What is known about a value before the call: literals, splats and sizes.
#pragma once

#include "dialects/hs/HsOps.h"

namespace hotshape::hs {

/// Shape arithmetic folds on tensors of at most this many elements.
constexpr int64_t kMaxKnownSizes = 64;

/// The elements of a literal's value. A resource is shared, must not be written, and stays alive
/// without the context; it may have any alignment. Throws if a splat does not fit in memory.
Tensor toTensor(mlir::ElementsAttr value);
/// A large tensor becomes a resource that shares its elements.
mlir::ElementsAttr toAttribute(mlir::MLIRContext *context, const Tensor &tensor);

/// A `FloatAttr` or `IntegerAttr`, converted as by `Tensor::set`: the fill of `hs.pad`.
mlir::TypedAttr getScalarAttr(mlir::Type elementType, double value);

/// The `FloatAttr` or `IntegerAttr` that every element equals, seen through views; or null.
mlir::TypedAttr getSplatValue(mlir::Value value);
std::optional<double> getSplatFloat(mlir::Value value);

/// The elements, in row-major order, of `hs.sizes`, of a small integer or bool literal, or of a
/// comparison of those (as 0 or 1).
std::optional<SizeList> getKnownSizes(mlir::Value value);

} // namespace hotshape::hs
