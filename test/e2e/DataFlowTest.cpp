// Sizes, branches and loops that data decides.
#include "test/support/Harness.h"

#include <thread>

namespace hotshape::test {
namespace {

constexpr const char *kPrefix = R"(
  func.func @main(%x: !hs.tensor<[n], f32>, %count: !hs.tensor<[], i64>)
      -> (!hs.tensor<[k], f32>, !hs.tensor<[n], f32>) attributes {hs.data_dims = {k}} {
    %squares = hs.mul %x, %x : !hs.tensor<[n], f32>
    hs.read_size %count as "k" : !hs.tensor<[], i64>
    %y = hs.slice %squares starts [0] steps [1] : !hs.tensor<[n], f32> -> !hs.tensor<[k], f32>
    return %y, %x : !hs.tensor<[k], f32>, !hs.tensor<[n], f32>
  })";

Tensor flag(bool value) { return tensor(Bool, {}, {value ? 1.0 : 0.0}); }

TEST(DataFlow, ASizeIsReadFromATensor) {
  Tensor x = f32({3}, {1, 2, 3});
  Check(kPrefix)
      .on({x, i64({}, {2})}, {f32({2}, {1, 4}), x})
      .on({x, i64({}, {0})}, {f32({0}, {}), x})
      .refuses({x, i64({}, {4})}, "hs.slice")
      .refuses({x, i64({}, {-1})}, "reads the size -1");
}

TEST(DataFlow, OnlyTheBranchThatIsTakenRuns) {
  Check check(R"(
    !flag = !hs.tensor<[], i1>
    !x = !hs.tensor<[n], f32>
    !indices = !hs.tensor<[2], i64>
    !y = !hs.tensor<[either], f32>
    func.func @main(%c: !flag, %x: !x, %i: !indices) -> !y attributes {hs.data_dims = {either}} {
      %y = hs.if %c : (!flag) -> !y {
        %picked = hs.gather %x, %i along 0 : (!x, !indices) -> !hs.tensor<[2], f32>
        hs.give %picked : !hs.tensor<[2], f32>
      } else {
        hs.give %x : !x
      }
      return %y : !y
    })");
  Tensor x = f32({3}, {1, 2, 3}), bad = i64({2}, {0, 9});
  check.on({flag(true), x, i64({2}, {2, 0})}, {f32({2}, {3, 1})})
      .on({flag(false), x, bad}, {x})
      .refuses({flag(true), x, bad}, "hs.gather");
}

TEST(DataFlow, AWhileLoopGrowsWhatItCarries) {
  Check check(R"(
    !flag = !hs.tensor<[], i1>
    !one = !hs.tensor<[1], f32>
    !list = !hs.tensor<[m], f32>
    !longer = !hs.tensor<[m + 1], f32>
    func.func @main(%c: !flag, %x: !one) -> !list attributes {hs.data_dims = {m}} {
      %limit = hs.literal dense<10.0> : tensor<1xf32>
      %r:2 = hs.while carrying(%c, %x) : (!flag, !one) -> (!flag, !list) {
      ^step(%going: !flag, %list: !list):
        %sum = hs.reduce sum %list over [0] : !list -> !one
        %longer = hs.concat %list, %sum along 0 : (!list, !one) -> !longer
        %small = hs.less %sum, %limit : !one
        %again = hs.reshape %small : !hs.tensor<[1], i1> -> !flag
        hs.give %again, %longer : !flag, !longer
      }
      return %r#1 : !list
    })");
  check.on({flag(true), f32({1}, {2})}, {f32({5}, {2, 2, 4, 8, 16})})
      .on({flag(false), f32({1}, {2})}, {f32({1}, {2})});
}

TEST(DataFlow, SizesChooseABranchWhoseRequirementsHoldOnlyThere) {
  Check(R"(
    !x = !hs.tensor<[n], f32>
    !count = !hs.tensor<[], i64>
    func.func @main(%x: !x) -> !x {
      %n = hs.sizes [n] : !count
      %four = hs.literal dense<4> : tensor<i64>
      %few = hs.less %n, %four : !count
      %chosen = hs.if %few : (!hs.tensor<[], i1>) -> !x {
        hs.require <n at_most 2>, "the table has two rows"
        %negated = hs.neg %x : !x
        hs.give %negated : !x
      } else {
        hs.give %x : !x
      }
      %y = hs.add %chosen, %chosen : !x
      return %y : !x
    })")
      .on({f32({1}, {3})}, {f32({1}, {-6})})
      .on({filled(F32, {5}, 3)}, {filled(F32, {5}, 6)})
      .refuses({filled(F32, {3}, 3)}, "the table has two rows");
}

/// Both branches multiply by one matrix of 64 KiB.
Program branchesWithOneWeight() {
  ProgramBuilder b;
  b.output("w", b.literal(Tensor::generate(F32, {128, 128})));
  std::string text = b.build().str();
  size_t name = text.find("dense_resource<"), resources = text.find("{-#");
  return Program::parse(R"(
    !x = !hs.tensor<[n, 128], f32>
    !w = !hs.tensor<[128, 128], f32>
    func.func @main(%c: !hs.tensor<[], i1>, %x: !x) -> !x {
      %w = hs.literal )" +
                        text.substr(name, text.find('>', name) + 1 - name) +
                        R"( : tensor<128x128xf32>
      %y = hs.if %c : (!hs.tensor<[], i1>) -> !x {
        %product = hs.dot %x, %w : (!x, !w) -> !x
        hs.give %product : !x
      } else {
        %negated = hs.neg %x : !x
        %product = hs.dot %negated, %w : (!x, !w) -> !x
        hs.give %product : !x
      }
      return %y : !x
    })" + text.substr(resources));
}

TEST(DataFlow, StagesShareOneCopyOfAWeight) {
  Program program = branchesWithOneWeight();
  Tensor x = Tensor::generate(F32, {3, 128}, 1);
  Check(program).on({flag(true), x}).on({flag(false), x});
  for (CompileOptions options : optionsForTargets()) {
    options.pinnedTier.reset();
    std::filesystem::path file = scratchFolder() / "branches.hsb";
    writeBundle(program, file, {}, options);
    for (const Model &model : {Model::compile(program, options), Model::load(file, options)}) {
      EXPECT_LT(model.statistics().weightBytes, 2 * 65536) << options.target;
      EXPECT_EQ(model.outputShapes({{"n", 3}}), std::vector<Shape>({{3, 128}}));
      model.wait({{"n", 3}});
      EXPECT_EQ(model.tierOf({{"n", 3}}), Tier::Specialised);
      EXPECT_TRUE(
          compare(model.run({flag(false), x}).front(), program.evaluate({flag(false), x}).front())
              .agrees);
    }
  }
}

TEST(DataFlow, ThreadsPlaceTheirOutputsOnceTheShapesAreKnown) {
  for (CompileOptions options : optionsForTargets()) {
    options.pinnedTier.reset();
    Model model = Model::compile(Program::parse(kPrefix), options);
    auto callOften = [&](int64_t count) {
      Tensor x = filled(F32, {9}, 3), size = i64({}, {static_cast<double>(count)});
      for (int call = 0; call < 20; ++call) {
        std::vector<DeviceTensor> outputs;
        auto place = [&](const std::vector<Shape> &shapes) {
          for (const Shape &shape : shapes)
            outputs.push_back(model.device().allocate(F32, shape));
          return std::vector<TensorView>(outputs.begin(), outputs.end());
        };
        model.enqueueInto(std::vector<TensorView>{x, size}, place).wait();
        EXPECT_EQ(model.device().download(outputs.at(0)).toValues(), std::vector(count, 9.0));
      }
    };
    std::vector<std::jthread> threads;
    for (int64_t count : {0, 2, 5, 9})
      threads.emplace_back(callOften, count);
  }
}

TEST(DataFlow, TheMemoryLimitCountsWhatPassesBetweenStages) {
  Program program = Program::parse(R"(
    !count = !hs.tensor<[], i64>
    !all = !hs.tensor<[n], i64>
    func.func @main(%x: !all) -> !hs.tensor<[k], i64> attributes {hs.data_dims = {k}} {
      %totals = hs.scan sum %x along 0 : !all
      %last = hs.slice %totals starts [n - 1] steps [1] : !all -> !hs.tensor<[1], i64>
      %count = hs.reshape %last : !hs.tensor<[1], i64> -> !count
      hs.read_size %count as "k" : !count
      %y = hs.slice %totals starts [0] steps [1] : !all -> !hs.tensor<[k], i64>
      return %y : !hs.tensor<[k], i64>
    })");
  for (CompileOptions options : optionsForTargets()) {
    options.memoryLimit = 1 << 16;
    Model model = Model::compile(program, options);
    EXPECT_THAT([&] { model.run({filled(I64, {1 << 14}, 0)}); }, failsWith("of its limit"));
    EXPECT_THAT(model.run({i64({3}, {1, 0, 1})}).front().toValues(), testing::ElementsAre(1, 1));
  }
}

TEST(DataFlow, ABundleRunsWithoutCompiling) {
  for (CompileOptions options : optionsForTargets()) {
    options.pinnedTier.reset();
    std::filesystem::path file = scratchFolder() / "stages.hsb";
    writeBundle(Program::parse(kPrefix), file, {.shapes = {{{"n", 3}}}}, options);
    options.allowCompiling = options.cache.enabled = false;
    Model model = Model::load(file, options);
    EXPECT_THAT(model.run({f32({3}, {1, 2, 3}), i64({}, {2})}).front().toValues(),
                testing::ElementsAre(1, 4));
    EXPECT_TRUE(model.hasDataDependentShapes());
    EXPECT_THAT([&] { model.outputShapes({{"n", 3}}); }, failsWith("depends on data"));
  }
}

TEST(DataFlow, SelectingOutputsDropsTheReadsThatNoneNeeds) {
  auto reads = [](const std::string &output) {
    return std::ranges::count(Program::parse(kPrefix, {.outputs = {output}}).ops(), "hs.read_size",
                              &OpInfo::op);
  };
  EXPECT_EQ(reads("output0"), 1);
  EXPECT_EQ(reads("output1"), 0);
}

TEST(DataFlow, ASymbolIsSetOnceAndBeforeItsUses) {
  auto parse = [](const std::string &body) {
    return [body] {
      Program::parse("func.func @main(%c: !hs.tensor<[], i64>, %x: !hs.tensor<[n], f32>) "
                     "attributes {hs.data_dims = {k}} {" +
                     body + " return }");
    };
  };
  auto read = [](const std::string &name) {
    return "hs.read_size %c as \"" + name + "\" : !hs.tensor<[], i64>\n";
  };
  EXPECT_THAT(parse("%i = hs.iota along 0 : !hs.tensor<[k], i64>\n" + read("k")),
              failsWith("use 'k' where it has no value"));
  EXPECT_THAT(parse("hs.require <k at_most 1>, \"few\"\n" + read("k")),
              failsWith("use 'k' where it has no value"));
  EXPECT_THAT(parse(read("k") + read("k")), failsWith("be set nowhere else"));
  EXPECT_THAT(parse(read("n")), failsWith("must be in hs.data_dims"));
}

} // namespace
} // namespace hotshape::test
