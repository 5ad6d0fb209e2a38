#include "bench/service/Measure.h"

#include <spawn.h>
#include <sys/wait.h>

namespace fs = std::filesystem;

namespace hotshape::bench {
namespace {

using namespace test;

void runAgain(std::vector<std::string> words) {
  words.insert(words.begin(), fs::read_symlink("/proc/self/exe"));
  std::vector<char *> pointers;
  for (std::string &word : words)
    pointers.push_back(word.data());
  pointers.push_back(nullptr);
  std::fflush(stdout);
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, pointers[0], nullptr, nullptr, pointers.data(), environ) != 0 ||
      waitpid(child, &status, 0) < 0 || status != 0)
    throw Error("the measuring process failed");
}

/// Residual layers of five ops, each with weights of its own.
Program deepNetwork(int ops) {
  ProgramBuilder b;
  Value x = b.input("x", F32, {"batch", 32});
  for (int layer = 0; layer < ops / 5; ++layer) {
    Value hidden = b.op("tanh", {b.op("dot", {x, weights(b, F32, {32, 32}, layer)})});
    x = b.op("softmax", {b.op("add", {x, hidden})}, {{"along", 1}});
  }
  b.output("y", x);
  return b.build();
}

void measureRanges(const fs::path &file, const Settings &settings) {
  for (int64_t maxBatch : {4, 4096}) {
    LoadOptions bounds;
    for (const auto &[name, size] : sizesFor(Program::load(file), maxBatch, 0))
      if (size > 0)
        bounds.ranges[name] = {1, size};
    Program program = Program::load(file, bounds);
    std::vector<double> times(3);
    BundleReport report;
    for (double &time : times)
      time = microsecondsOf([&] {
        report = writeBundle(program, scratchFolder() / "bundle", {}, settings.options());
      });
    std::printf("| %s | 1 to %ld | %.0f | %ld | %ld |\n", file.stem().c_str(), maxBatch,
                median(times) / 1e3, report.kernelsCompiled, report.bytes);
  }
}

} // namespace

void measureFirstResult(const Settings &settings) {
  // Starting a GPU is the same for everybody, so it is left out.
  Device::open(settings.target).allocate(F32, {1});
  double atStart = megabytesOf("VmRSS");
  std::optional<Program> program;
  std::optional<Model> model;
  double read = microsecondsOf([&] { program = Program::load(settings.models.at(0)); });
  double load = microsecondsOf([&] { model = Model::compile(*program, {settings.target}); });
  double peakOfLoad = megabytesOf("VmHWM");
  Request request(*program, *model, sizesFor(*program, 1, 32));
  double call = request.time(*model);
  model->waitUntilSettled();
  Statistics counts = model->statistics();
  double peak = megabytesOf("VmHWM"), mapped = megabytesOf("RssFile");
  model->wait(sizesFor(*program, 1, 32));
  std::printf(" %.0f | %.0f | %.0f | %.1f | %.2f | %ld | %.0f | %.0f | %.0f | %.0f | %.0f |\n",
              (read + load + call) / 1e3, read / 1e3, load / 1e3, call / 1e3,
              call / firstCallBound(request.steadyTime(*model)),
              counts.plansCompiled + counts.kernelsCompiled, atStart, peakOfLoad, mapped, peak,
              (2.0 * fs::file_size(settings.models[0]) + counts.workspaceBytes) / 1e6 + 300);
}

void measureStartUp(const Settings &settings) {
  std::puts(
      "| Model | Caches | First result, ms | Read, ms | Load, ms | Call, ms | Call / (1.5 × "
      "steady + 1 ms) | Compiles until settled | Memory before reading, MB | Peak of the "
      "load, MB | Mapped files at the end, MB | Peak memory, MB | 2 × weights + activations + "
      "300 MB |\n|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
  for (const fs::path &file : settings.models) {
    fs::path caches = scratchFolder() / "caches";
    fs::remove_all(caches);
    setenv("HOTSHAPE_CACHE_DIR", (caches / "hotshape").c_str(), 1);
    setenv("CUDA_CACHE_PATH", (caches / "cuda").c_str(), 1);
    for (const char *state : {"empty", "filled", "filled"}) {
      std::printf("| %s | %s |", file.stem().c_str(), state);
      runAgain({"first-result", "--target", settings.target, "--", file});
    }
  }
}

void measureCompileTime(const Settings &settings) {
  std::puts("| Model | Batch | Writing a bundle, ms | Kernels | Bytes |\n|---|---|--:|--:|--:|");
  for (const fs::path &file : settings.models)
    measureRanges(file, settings);
  std::puts("\n| Ops | Loading, ms | µs for each op |\n|--:|--:|--:|");
  for (int ops : {1250, 2500, 5000, 10'000, 20'000}) {
    Program program = deepNetwork(ops);
    double time = microsecondsOf([&] { Model::compile(program, settings.options()); });
    std::printf("| %d | %.0f | %.0f |\n", ops, time / 1e3, time / ops);
  }
}

} // namespace hotshape::bench
