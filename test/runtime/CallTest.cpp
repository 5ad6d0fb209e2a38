// What holds for a call on every kind of processor.
#include "test/runtime/ToyModel.h"
#include "test/runtime/driver/FakeCuda.h"

#include <random>
#include <thread>

namespace hotshape::test {
namespace {

class CallTest : public testing::TestWithParam<std::string> {
  void SetUp() override { fake::reset(); }
  void TearDown() override {
    EXPECT_THAT(fake::counts().violations, testing::IsEmpty());
    EXPECT_EQ(fake::counts().bytesInUse, 0);
    EXPECT_EQ(fake::counts().modules, 0);
  }
};

INSTANTIATE_TEST_SUITE_P(, CallTest, testing::Values("cpu", "cuda"),
                         [](const auto &info) { return info.param; });

TEST_P(CallTest, AnswersAnyShape) {
  ToyModel model(GetParam());
  for (auto [rows, columns] : {std::pair(1, 1), {3, 7}, {0, 5}, {200, 301}, {3, 7}})
    model.check(rows, columns);
  Statistics counts = model.engine().statistics();
  EXPECT_EQ(counts.calls, 5);
  EXPECT_EQ(counts.shapeHits, 1);
  EXPECT_EQ(counts.boundShapes, 4);
  EXPECT_EQ(counts.weightBytes, 512) << "only the prepared factor stays";
}

TEST_P(CallTest, RefusesBadCallsAndCarriesOn) {
  ToyModel model(GetParam());
  Engine &engine = model.engine();
  model.check(2, 3);
  Tensor x = ToyModel::input(2, 3);
  EXPECT_THAT([&] { engine.run({}); }, throwsError("takes 1 inputs"));
  EXPECT_THAT([&] { engine.run({{Tensor(ElementType::I32, {2, 3})}}); },
              throwsError("types differ"));
  EXPECT_THAT([&] { engine.run({{Tensor(ElementType::F32, {2, 3, 1})}}); }, throwsError("ranks"));
  EXPECT_THAT([&] { engine.run({{Tensor(ElementType::F32, {2})}}); }, throwsError("ranks"));
  EXPECT_THAT([&] { engine.run({{TensorView{nullptr, ElementType::F32, {2, 3}}}}); },
              throwsError("input 'x' has elements, but its data is null"));
  EXPECT_THAT([&] { model.check(13, 1); },
              throwsError("no case fits (with columns = 1, rows = 13)"));
  EXPECT_THAT([&] { model.check(0, 100'001); }, throwsError("too wide"));
  EXPECT_THAT([&] { model.check(2, 3, -1); }, throwsError("x is negative"));
  EXPECT_THAT([&] { engine.call({{x}}, {}, nullptr); }, throwsError("gives 1 outputs"));
  EXPECT_THAT([&] { engine.call({{x}}, {{ToyModel::input(3, 2)}}, nullptr); },
              throwsError("output 'y' is f32[2, 3], but its place is f32[3, 2]"));
  TensorView overlapping{x.data(), ElementType::F32, {2, 3}, {0, 1}};
  EXPECT_THAT([&] { engine.call({{x}}, {{overlapping}}, nullptr); }, throwsError("overlap"));
  model.check(2, 3);
}

TEST_P(CallTest, TakesAnyStridesAndAlignmentInEitherMemory) {
  ToyModel model(GetParam());
  struct Window {
    int64_t first;
    Shape strides;
  };
  std::vector<Window> windows{{0, {}},      {1, {}},         {0, {1, 3}},
                              {2, {10, 2}}, {40, {-10, -1}}, {5, {9, 1}}};
  Tensor source = ToyModel::input(8, 8), blank = ToyModel::input(8, 8, 1000);
  auto through = [](TensorView whole, const Window &window) {
    return TensorView{static_cast<float *>(whole.data) + window.first,
                      ElementType::F32,
                      {3, 4},
                      window.strides,
                      whole.memory};
  };
  for (bool onDevice : {false, true})
    for (const Window &in : windows)
      for (const Window &out : windows) {
        Tensor hostY = Tensor::copyOf(blank);
        DeviceTensor x = model.device().upload(source), y = model.device().upload(blank);
        model.engine().call({{through(onDevice ? x.view() : source.view(), in)}},
                            {{through(onDevice ? y.view() : hostY.view(), out)}}, nullptr);
        Tensor got = onDevice ? model.device().download(y) : hostY;
        EXPECT_EQ(Tensor::copyOf(through(got, out)).toValues(),
                  ToyModel::expected(through(source, in)));
        EXPECT_EQ(std::ranges::count_if(got.toValues(), [](double value) { return value >= 1000; }),
                  64 - 12)
            << "gaps must not be written";
      }
}

TEST_P(CallTest, ReadsBroadcastAndUnalignedHostInputs) {
  ToyModel model(GetParam());
  std::vector<char> bytes(1 + 4 * sizeof(float));
  std::memcpy(&bytes[1], ToyModel::input(1, 4).data(), bytes.size() - 1);
  TensorView odd{&bytes[1], ElementType::F32, {3, 4}, {0, 1}};
  EXPECT_EQ(model.engine().run({{odd}}).at(0).toValues(), ToyModel::expected(odd));
}

TEST_P(CallTest, MemoryLimitIsAnErrorAfterWhichTheModelWorks) {
  ToyModel model(GetParam(), {.memoryLimit = 100'000});
  model.check(10, 100);
  EXPECT_THAT([&] { model.check(100, 1000); }, throwsError("of its limit of 100000"));
  model.check(10, 100);
  EXPECT_THAT([&] { ToyModel(GetParam(), {.memoryLimit = 10}); }, throwsError("out of memory"));
}

TEST_P(CallTest, CallsTakeTurnsWhenTheLimitHoldsOneWorkspace) {
  ToyModel model(GetParam(), {.memoryLimit = GetParam() == "cpu" ? 120'000 : 200'000});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread)
    threads.emplace_back([&] {
      for (int call = 0; call < 30; ++call)
        model.check(100, 100, call);
    });
}

TEST_P(CallTest, SixteenThreadsGetRightAnswersWhileTiersSwapAndShapesAreEvicted) {
  ToyModel model(GetParam(), {.hotCalls = 2, .maxBoundShapes = 12, .maxHotShapes = 6});
  std::vector<std::jthread> threads;
  threads.reserve(16);
  for (int thread = 0; thread < 16; ++thread)
    threads.emplace_back([&model, thread] {
      std::mt19937 random(thread);
      for (int call = 0; call < 150; ++call) {
        int64_t rows = 1 + random() % 6, columns = 1 + 70 * (random() % 4);
        if (call % 50 == thread)
          model.engine().warm(ToyModel::sizes(rows, columns), Tier::Specialised, call < 100);
        if (call % 37 == 0)
          EXPECT_THAT([&] { model.check(rows, columns, -1); }, throwsError("x is negative"));
        model.check(rows, columns, call);
      }
    });
  threads.clear();
  Statistics counts = model.engine().statistics();
  EXPECT_GT(counts.evictedShapes, 0);
  EXPECT_GT(counts.specialisedCalls, 0);
  EXPECT_GT(counts.genericCalls, 0);
  EXPECT_LE(counts.boundShapes, 12);
}

TEST_P(CallTest, ProfileListsEachLaunch) {
  ToyModel model(GetParam());
  std::vector<KernelTime> profile = model.engine().profile({{ToyModel::input(4, 8)}}, 3);
  ASSERT_EQ(profile.size(), 3);
  EXPECT_EQ(profile[1].kernel, "add_one");
  EXPECT_EQ(profile[1].sizes, Shape{32});
  EXPECT_EQ(profile[1].blocks, 2);
  EXPECT_GT(profile[1].microseconds, 0);
}

TEST(CpuCall, SteadyCallsAllocateNothing) {
  ToyModel model("cpu");
  Tensor x = ToyModel::input(100, 100), y = ToyModel::input(100, 100);
  std::vector<TensorView> inputs{x}, outputs{y};
  model.engine().warm(ToyModel::sizes(100, 100), Tier::Specialised, true);
  model.engine().call(inputs, outputs, nullptr);
  EXPECT_EQ(countAllocations([&] {
              for (int call = 0; call < 100; ++call)
                model.engine().call(inputs, outputs, nullptr);
            }),
            0);
}

TEST(CpuCall, RefusesDeviceMemory) {
  TensorView view = ToyModel::input(1, 1);
  view.memory = Memory::Device;
  EXPECT_THAT([&] { ToyModel("cpu").engine().run({{view}}); }, throwsError("runs on the CPU"));
}

} // namespace
} // namespace hotshape::test
