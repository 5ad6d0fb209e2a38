// A convolution with one submodule for each batch size from 1 to 4, chosen by select_module.
// Run it twice: the second process takes all of its code from the disk cache.
#include <hotshape/hotshape.h>

#include <chrono>
#include <cstdio>

using namespace hotshape;

namespace {

constexpr int64_t kLargestBatch = 4;
constexpr ElementType kType = ElementType::F32;

Tensor filled(const Shape &shape, double value) {
  Tensor tensor(kType, shape);
  for (int64_t position = 0; position < tensor.size(); ++position)
    tensor.set(position, value);
  return tensor;
}

Program buildProgram() {
  ProgramBuilder b;
  std::vector<Module> submodules;
  for (int64_t batch = 1; batch <= kLargestBatch; ++batch) {
    Module sub = b.addModule("batch_" + std::to_string(batch));
    Value data = sub.input("data", kType, {batch, 3, 4, 4});
    Value weights = sub.literal(filled({2, 3, 3, 3}, 2));
    sub.output("y", sub.op("convolution", {data, weights}, {{"pads", {1, 1, 1, 1}}}));
    submodules.push_back(sub);
  }
  b.bound("batch", {1, kLargestBatch});
  Value data = b.input("data", kType, {"batch", 3, 4, 4});
  Value results = b.selectModule(submodules, {data}, {{"batch", 2, 4, 4}});
  b.output("y", b.op("get_tuple_elem", {results}, {{"index", 0}}));
  return b.build();
}

template <typename Work>
double microsecondsOf(Work work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

const char *tierAt(const Model &model, int64_t batch) {
  return model.tierOf({{"batch", batch}}) == Tier::Generic ? "generic" : "specialised";
}

void runBatch(const Model &model, int64_t batch) {
  constexpr int kCalls = 1000;
  Tensor ones = filled({batch, 3, 4, 4}, 1), y(kType, {batch, 2, 4, 4});
  std::vector<TensorView> inputs = {ones}, outputs = {y};
  auto call = [&] { model.run(inputs, outputs); };

  const char *firstTier = tierAt(model, batch);
  double first = microsecondsOf(call);
  // A server would not wait: the shape moves up a tier in the background once it is hot.
  model.wait({{"batch", batch}});
  double total = 0;
  for (int round = 0; round < kCalls; ++round)
    total += microsecondsOf(call);
  std::printf("%5ld  %6g %4g %8g  %8.1f us  %-11s  %8.1f us  %s\n", batch, y.get(0), y.get(1),
              y.get(5), first, firstTier, total / kCalls, tierAt(model, batch));
}

} // namespace

int main(int argc, char **argv) try {
  std::optional<Model> model;
  double loading = microsecondsOf(
      [&] { model = Model::compile(buildProgram(), {.target = argc > 1 ? argv[1] : "auto"}); });
  const DeviceInfo &device = model->device().info();
  std::printf("Ready in %.1f ms on %s: %s\n", loading / 1000, device.target.c_str(),
              device.name.c_str());
  std::printf("batch  corner edge interior   first call  tier         later calls  tier\n");
  for (int64_t batch = 1; batch <= kLargestBatch; ++batch)
    runBatch(*model, batch);
  model->waitUntilSettled();
  Statistics counts = model->statistics();
  std::printf("Kernels: %ld compiled, %ld from the cache\n", counts.kernelsCompiled,
              counts.kernelsFromCache);
} catch (const Error &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
