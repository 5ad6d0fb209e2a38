#include "test/serving/Network.h"

#include <nlohmann/json.hpp>

#include <random>
#include <set>
#include <thread>

namespace hotshape::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

using Models = Serving;

TEST_F(Models, SixteenThreadsGetRightAnswersWhileTiersSwapAndShapesAreEvicted) {
  constexpr int kShapes = 12;
  Program program = network();
  std::vector<Tensor> inputs, expected;
  for (int64_t batch = 1; batch <= kShapes; ++batch) {
    inputs.push_back(Tensor::generate(F32, {batch * batch, 64}, batch));
    expected.push_back(program.evaluate({inputs.back()}).at(0));
  }
  options.maxBoundShapes = 8;
  Model model = Model::compile(program, options);
  std::vector<std::jthread> threads(16);
  for (int number = 0; std::jthread &thread : threads)
    thread = std::jthread([&, seed = number++] {
      std::mt19937 random(seed);
      for (int call = 0; call < 40; ++call) {
        size_t shape = std::min(random() % kShapes, random() % kShapes);
        if (call == 2 * seed)
          model.wait(model.dimensionsOf({{inputs[shape]}}));
        EXPECT_TRUE(compare(model.run({inputs[shape]}).at(0), expected[shape]).agrees);
      }
    });
  threads.clear();
  Statistics counts = model.statistics();
  EXPECT_EQ(counts.calls, 16 * 40);
  EXPECT_GT(counts.evictedShapes, 0);
  EXPECT_GT(counts.genericCalls, 0);
  EXPECT_GT(counts.specialisedCalls, 0);
}

TEST_F(Models, TakeInputsByNameAndTellOutputShapes) {
  for (const std::string &target : {options.target, std::string("ref")}) {
    options.target = target;
    Model model = Model::compile(network(), options);
    Tensor x = Tensor::generate(F32, {7, 64}), y(F32, {7, 256});
    EXPECT_THAT(model.outputShapes(model.dimensionsOf({{x}})), ElementsAre(y.shape()));
    model.enqueue({{x}}, {{y}}, model.device().createStream()).wait();
    EXPECT_TRUE(compare(model.runByName({{"x", x}}).at(0), y).agrees);
    EXPECT_THAT([&] { model.runByName({{"z", x}}); }, failsWith("no input 'z'; it takes 'x'"));
    EXPECT_THAT([&] { model.runByName({}); }, failsWith("input 'x' is missing"));
    EXPECT_THAT([&] { model.outputShapes({}); }, failsWith("'batch' has no size"));
    EXPECT_THAT([&] { model.warm({{{"batch", 0}}}); }, failsWith("must be in [1, 4096]"));
    EXPECT_THAT([&] { model.run({{x}}, {{x}}); }, failsWith("output 'y' is f32[7, 256]"));
  }
}

TEST_F(Models, DoNotNeedTheirProgramsWeightsOnceLoaded) {
  ProgramBuilder b;
  Tensor table = Tensor::generate(F32, {1000});
  Tensor original = Tensor::copyOf(table);
  b.output("y", b.op("add", {b.input("x", F32, {1000}), b.literal(table)}));
  Model model = Model::compile(b.build(), options);
  std::fill_n(table.data<float>(), 1000, NAN);
  EXPECT_TRUE(compare(model.run({filled(F32, {1000}, 0)}).at(0), original).agrees);
}

TEST_F(Models, TakeStridedInputsInDeviceMemory) {
  Program program = network();
  Model model = Model::compile(program, options);
  Tensor whole = Tensor::generate(F32, {64, 5});
  DeviceTensor uploaded = model.device().upload(whole);
  auto turnedAndReversed = [](const TensorView &view) {
    return TensorView{static_cast<float *>(view.data) + 4, F32, {5, 64}, {-1, 5}, view.memory};
  };
  EXPECT_TRUE(compare(model.run({turnedAndReversed(uploaded)}).at(0),
                      program.evaluate({turnedAndReversed(whole)}).at(0))
                  .agrees);
}

TEST_F(Models, QueuedCallsKeepTheirOwnPointersAndFailures) {
  constexpr int kCalls = 8, kBadCall = 5;
  ProgramBuilder b;
  Value rows =
      b.op("gather", {weights(b, F32, {10, 64}), b.input("ids", I64, {"n"})}, {{"along", 0}});
  b.output("y", b.op("softmax", {b.op("dot", {rows, weights(b, F32, {64, 32})})}, {{"along", 1}}));
  Program program = b.build();
  options.pinnedTier = Tier::Specialised;
  options.hotCalls = 1;
  Model model = Model::compile(program, options);
  const Device &device = model.device();
  std::array streams{device.createStream(), device.createStream()};
  auto idsOf = [](int call) { return i64({2}, {9, call == kBadCall ? 10.0 : call}); };
  std::vector<DeviceTensor> ids, results;
  for (int call = 0; call < kCalls; ++call) {
    ids.push_back(device.upload(idsOf(call)));
    results.push_back(device.allocate(F32, {2, 32}));
  }
  std::array<Call, kCalls> calls;
  int failures = 0;
  auto expectFailureOnlyIn = [&](int call, const std::function<void()> &step) {
    try {
      step();
    } catch (const Error &error) {
      EXPECT_EQ(call, kBadCall) << error.what();
      EXPECT_THAT(error.what(), testing::HasSubstr("gather"));
      ++failures;
    }
  };
  for (int call = 0; call < kCalls; ++call)
    expectFailureOnlyIn(call, [&] {
      calls.at(call) = model.enqueue({{ids[call]}}, {{results[call]}}, streams.at(call % 3 / 2));
    });
  for (int call = kCalls; call-- > 0;)
    expectFailureOnlyIn(call, [&] {
      calls.at(call).wait();
      if (call != kBadCall)
        EXPECT_TRUE(
            compare(device.download(results[call]), program.evaluate({idsOf(call)}).at(0)).agrees);
    });
  EXPECT_EQ(failures, 1);
  EXPECT_EQ(model.statistics().graphReplays, device.info().target == "cpu" ? 0 : kCalls);
}

TEST_F(Models, ReportProgressUpToTheEnd) {
  std::vector<std::pair<int, int>> reports;
  options.progress = [&](int ready, int total) { reports.emplace_back(ready, total); };
  Model model = Model::compile(network(), options);
  ASSERT_FALSE(reports.empty());
  EXPECT_TRUE(std::ranges::is_sorted(reports));
  EXPECT_EQ(reports.back().first, reports.back().second);
  EXPECT_EQ(reports.back().second, model.statistics().kernelsCompiled);
}

TEST_F(Models, TraceCallsBindsAndCompiles) {
  Model model = Model::compile(network(), options);
  model.startTrace();
  model.wait({{"batch", 2}});
  model.run({Tensor::generate(F32, {2, 64})});
  model.stopTrace(folder / "trace.json");
  std::set<std::string> categories;
  nlohmann::json trace = nlohmann::json::parse(readBytes(folder / "trace.json"));
  for (const nlohmann::json &event : trace.at("traceEvents")) {
    categories.insert(event.at("cat").get<std::string>());
    EXPECT_GE(event.at("dur"), 0);
  }
  EXPECT_THAT(categories, testing::IsSupersetOf({"bind", "call", "compile"}));
  EXPECT_EQ(categories.contains("kernel"), model.device().info().target == "cpu");
}

TEST_F(Models, DumpEachPhaseAndKernelEvenIfTheyAreCached) {
  Model::compile(network(), options);
  options.dumpDirectory = folder / "dump";
  Model::compile(network(), options);
  std::vector<std::string> stems;
  for (const auto &entry : std::filesystem::recursive_directory_iterator(options.dumpDirectory))
    stems.push_back(entry.path().stem());
  EXPECT_THAT(stems, Contains(testing::EndsWith("hs-to-linalg")));
  EXPECT_THAT(stems, Contains(testing::EndsWith("tile-to-vector")));
  EXPECT_THAT(stems, Contains("kernel"));
  EXPECT_EQ(Program::load(options.dumpDirectory / "00-input.mlir").inputs(), network().inputs());
}

} // namespace
} // namespace hotshape::test
