#include "runtime/Strides.h"

#include "core/Numbers.h"

#include <array>
#include <cstring>

namespace hotshape {
namespace {

template <typename Visit>
void walkStretches(const TensorView &view, Visit visit) {
  int64_t total = bytesOf(view);
  auto *place = static_cast<char *>(view.data);
  if (total == 0)
    return;
  if (view.strides.empty())
    return visit(place, 0, total);
  auto width = static_cast<int64_t>(byteSize(view.type));
  size_t outer = view.shape.size();
  int64_t length = 1;
  while (outer > 0 && (view.shape[outer - 1] == 1 || view.strides[outer - 1] == length))
    length *= view.shape[--outer];
  std::array<int64_t, kMaxRank> index{};
  for (int64_t offset = 0; offset < total; offset += length * width) {
    visit(place, offset, length * width);
    for (size_t axis = outer; axis-- > 0;) {
      if (++index.at(axis) < view.shape[axis]) {
        place += view.strides[axis] * width;
        break;
      }
      place -= view.strides[axis] * (view.shape[axis] - 1) * width;
      index[axis] = 0;
    }
  }
}

} // namespace

int64_t bytesOf(const TensorView &view) {
  return checkedMul(countElements(view.shape), static_cast<int64_t>(byteSize(view.type)));
}

void forEachStretch(const TensorView &view,
                    const std::function<void(char *, int64_t, int64_t)> &visit) {
  walkStretches(view, visit);
}

void gatherElements(const TensorView &from, void *dense) {
  walkStretches(from, [&](const char *place, int64_t offset, int64_t bytes) {
    std::memcpy(static_cast<char *>(dense) + offset, place, bytes);
  });
}

void scatterElements(const void *dense, const TensorView &to) {
  walkStretches(to, [&](char *place, int64_t offset, int64_t bytes) {
    std::memcpy(place, static_cast<const char *>(dense) + offset, bytes);
  });
}

} // namespace hotshape
