// Chains calls on one stream, between buffers that stay on the device.
//
// Memory from hipMalloc or cudaMalloc goes in as `TensorView{pointer, type, shape, {},
// Memory::Device}`, and a hipStream_t or cudaStream_t as `Stream(handle)`. This example gets both
// from Hotshape, so that it builds without either toolkit and also runs on the CPU.
#include <hotshape/hotshape.h>

#include <cstdio>

using namespace hotshape;

int main(int argc, char **argv) try {
  ProgramBuilder b;
  Value x = b.input("x", ElementType::F32, {"n"});
  b.output("doubled", b.op("add", {x, x}));
  Model model = Model::compile(b.build(), {.target = argc > 1 ? argv[1] : "auto"});

  const Device &device = model.device();
  Stream stream = device.createStream();
  DeviceTensor front = device.upload(Tensor::fromValues(ElementType::F32, {3}, {1, 2, 3}));
  DeviceTensor back = device.allocate(ElementType::F32, model.outputShapes({{"n", 3}})[0]);

  // Nothing here waits for the device: the stream keeps the calls in order.
  Call last;
  for (int step = 0; step < 10; ++step) {
    TensorView inputs[] = {front}, outputs[] = {back};
    last = model.enqueue(inputs, outputs, stream);
    std::swap(front, back);
  }
  last.wait();

  Tensor result = device.download(front);
  std::printf("%g %g %g\n", result.get(0), result.get(1), result.get(2));
} catch (const Error &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
