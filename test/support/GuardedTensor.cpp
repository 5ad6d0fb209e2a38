#include "test/support/GuardedTensor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

namespace hotshape::test {
namespace {

constexpr int64_t kMargin = 1024;
constexpr uint8_t kFiller = 0xFF;

/// The bytes that a view touches, from and to, counted from its first element.
std::pair<int64_t, int64_t> extentOf(const TensorView &view) {
  auto width = static_cast<int64_t>(byteSize(view.type));
  int64_t from = 0, to = width, denseStride = 1;
  for (size_t axis = view.shape.size(); axis-- > 0; denseStride *= view.shape[axis]) {
    if (view.shape[axis] == 0)
      return {0, 0};
    int64_t stride = view.strides.empty() ? denseStride : view.strides[axis];
    (stride < 0 ? from : to) += (view.shape[axis] - 1) * stride * width;
  }
  return {from, to};
}

} // namespace

GuardedTensor::GuardedTensor(const Device &device, const TensorView &host)
    : device_(device), view_(host) {
  auto [from, to] = extentOf(host);
  Tensor bytes(ElementType::U8, {to - from + 2 * kMargin});
  std::memset(bytes.data(), kFiller, bytes.bytes());
  if (host.data)
    std::memcpy(bytes.data<char>() + kMargin, static_cast<char *>(host.data) + from, to - from);
  memory_ = device.upload(bytes);
  firstElement_ = kMargin - from;
  view_.data = static_cast<char *>(memory_.view().data) + firstElement_;
  view_.memory = memory_.view().memory;
}

Tensor GuardedTensor::download() const {
  Tensor bytes = device_.download(memory_);
  auto *begin = bytes.data<uint8_t>();
  auto *end = begin + bytes.size();
  EXPECT_EQ(std::count(begin, begin + kMargin, kFiller), kMargin) << "a write before the tensor";
  EXPECT_EQ(std::count(end - kMargin, end, kFiller), kMargin) << "a write past the tensor";
  return Tensor::copyOf({begin + firstElement_, view_.type, view_.shape, view_.strides});
}

} // namespace hotshape::test
