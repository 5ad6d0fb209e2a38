#include "core/Numbers.h"

#include <algorithm>

namespace hotshape {

int64_t countElements(std::span<const int64_t> shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    throw Error("the shape " + formatShape(shape) + " has a negative size");
  if (std::ranges::find(shape, 0) != shape.end())
    return 0;
  int64_t count = 1;
  for (int64_t size : shape)
    if (__builtin_mul_overflow(count, size, &count))
      throw Error("the element count of " + formatShape(shape) + " overflows 64 bits");
  return count;
}

std::string formatShape(std::span<const int64_t> shape) {
  std::string text = "[";
  for (int64_t size : shape)
    text += (text.size() > 1 ? ", " : "") + std::to_string(size);
  return text + "]";
}

} // namespace hotshape
