#pragma once

#include "hotshape/tensor.h"

#include <functional>

namespace hotshape {

int64_t bytesOf(const TensorView &view);
inline uint64_t addressOf(const void *pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline void *pointerTo(uint64_t address) {
  return reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
}

/// Calls `visit(place, denseOffset, bytes)` for each stretch of elements that lie side by side.
void forEachStretch(const TensorView &view,
                    const std::function<void(char *, int64_t, int64_t)> &visit);

/// Both are for host memory at any alignment.
void gatherElements(const TensorView &from, void *dense);
void scatterElements(const void *dense, const TensorView &to);

} // namespace hotshape
