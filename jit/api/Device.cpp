#include "hotshape/device.h"

#include "core/Numbers.h"
#include "runtime/Arena.h"
#include "runtime/Processor.h"
#include "runtime/Strides.h"
#include "runtime/cpu/CpuPool.h"

namespace hotshape {

std::vector<TargetInfo> listTargets() {
  return {describeTarget("hip"), describeTarget("cuda"), describeTarget("cpu")};
}

void setCpuThreads(int count) { CpuPool::setThreadCount(count); }

Device Device::open(std::string_view target, std::string_view device) {
  Device opened;
  opened.processor_ = &openProcessor(target, device, opened.note_);
  return opened;
}

const DeviceInfo &Device::info() const { return processor_->info(); }

DeviceTensor Device::allocate(ElementType type, Shape shape) const {
  DeviceTensor tensor;
  tensor.view_ = {nullptr, type, std::move(shape), {}, processor_->memory()};
  tensor.owner_ = processor_->allocate(paddedBytes(bytesOf(tensor.view_)));
  tensor.view_.data = tensor.owner_.get();
  return tensor;
}

DeviceTensor Device::upload(const TensorView &host) const {
  if (host.memory != Memory::Host)
    throw Error("only a tensor in host memory can be uploaded");
  if (!host.strides.empty())
    return upload(Tensor::copyOf(host));
  DeviceTensor tensor = allocate(host.type, host.shape);
  processor_->upload(tensor.view_.data, host.data, bytesOf(host));
  return tensor;
}

Tensor Device::download(const TensorView &dense) const {
  if (dense.memory == Memory::Host)
    return Tensor::copyOf(dense);
  if (processor_->memory() != Memory::Device)
    throw Error("a tensor in a GPU's memory must be downloaded through that GPU");
  if ((!dense.strides.empty() && dense.strides.size() != dense.shape.size()) || !dense.isDense())
    throw Error("only a dense tensor can be downloaded, but one of shape " +
                formatShape(dense.shape) + " has the strides " + formatShape(dense.strides));
  Tensor tensor(dense.type, dense.shape);
  processor_->download(tensor.data(), dense.data, bytesOf(dense));
  return tensor;
}

Stream Device::createStream() const {
  Stream stream;
  stream.native_ = processor_->createStream();
  return stream;
}

void Device::synchronize(const Stream &stream) const { processor_->synchronize(stream.native()); }

double Device::time(const Stream &stream, const std::function<void()> &enqueue) const {
  return processor_->time(stream.native(), enqueue);
}

} // namespace hotshape
