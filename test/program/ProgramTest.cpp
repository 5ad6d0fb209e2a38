#include "test/support/Harness.h"

#include <thread>

namespace hotshape::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// `sum` of a row of `doubled`, and `flat`.
Program twoOutputs() {
  ProgramBuilder b;
  b.bound("n", {1, 8, {2}});
  Value x = b.input("x", F32, {"n", 2});
  Value doubled = b.op("add", {x, x}, {{"name", "doubled"}});
  b.output("sum", b.op("reduce", {doubled}, {{"kind", "sum"}, {"over", {1}}}));
  b.output("flat", b.op("reshape", {x}, {{"shape", {"2 * n"}}}));
  return b.build();
}

TEST(Program, SurvivesSaveAndLoad) {
  ProgramBuilder b;
  Tensor large = Tensor::generate(BF16, {5000});
  b.input("a \"b\"\n", Bool, {Size::named("past + 1")});
  b.output("größe", b.op("neg", {b.literal(large)}, {{"name", "minus"}}));
  Program program = b.build();
  std::filesystem::path file = scratchFolder() / "größe.mlir";
  program.save(file);
  Program loaded = Program::load(file);
  EXPECT_THAT(program.str(), HasSubstr("hs.version = 1"));
  EXPECT_EQ(loaded.str(), program.str());
  EXPECT_EQ(loaded.inputs(), program.inputs());
  Tensor flag = tensor(Bool, {1}, {1});
  EXPECT_EQ(loaded.evaluate({flag})[0].toValues(), program.evaluate({flag})[0].toValues());
}

TEST(Program, NamesTheFileThatFails) {
  EXPECT_THAT([] { Program::load("/no/such.mlir"); }, failsWith("/no/such.mlir"));
  EXPECT_THAT([] { twoOutputs().save("/no/such.mlir"); },
              failsWith("cannot write '/no/such.mlir'"));
  EXPECT_THAT([] { Program::parse("\n  oops", {}, "a.mlir"); }, failsWith("a.mlir:2:3"));
  EXPECT_THAT([] { Program::parse(""); }, failsWith("main"));
}

TEST(Program, CopiesOutliveTheOriginalAndServeManyThreads) {
  Program copy = twoOutputs().with({.outputs = {"sum"}});
  std::vector<std::jthread> threads;
  for (int index = 0; index < 4; ++index)
    threads.emplace_back([copy] {
      for (int round = 0; round < 20; ++round)
        EXPECT_THAT(copy.upTo(0).evaluate({f32({1, 2}, {1, 2})})[0].toValues(), ElementsAre(2, 4));
    });
}

TEST(Program, SelectsOutputsAndExposesNamedOps) {
  Program program = twoOutputs();
  Program changed = program.with({.outputs = {"flat", "doubled"}});
  EXPECT_EQ(changed.outputs().at(1), (TensorInfo{"doubled", F32, {"n", 2}}));
  EXPECT_THAT(changed.evaluate({f32({1, 2}, {1, 2})}).at(1).toValues(), ElementsAre(2, 4));
  EXPECT_EQ(program.outputs().at(0).name, "sum");
  EXPECT_THAT([&] { program.with({.outputs = {"y"}}); }, failsWith("it has 'sum', 'flat'"));
  EXPECT_THAT([&] { program.with({.outputs = {"sum", "sum"}}); }, failsWith("'sum'"));
}

TEST(Program, SetsFreesAndRenamesAxes) {
  auto withShape = [](const std::vector<Size> &shape, const std::string &output) {
    return twoOutputs().with({.shapes = {{"x", shape}}, .outputs = {output}});
  };
  EXPECT_EQ(withShape({3, 2}, "flat").outputs()[0].typeString(), "f32[6]");
  Program freed = withShape({"rows", "columns"}, "sum");
  EXPECT_EQ(freed.dimensions().at("rows"), (DimensionRange{1, 8, {2}}));
  EXPECT_THAT(freed.evaluate({f32({1, 3}, {1, 2, 3})})[0].toValues(), ElementsAre(12));
  EXPECT_THAT([&] { withShape({9, 2}, "sum"); }, failsWith("9 is outside the range"));
  EXPECT_THAT([&] { withShape({2}, "sum"); }, failsWith("the ranks differ"));
  EXPECT_THAT([&] { withShape({1, 3}, "flat"); }, failsWith("hs.reshape"));
}

TEST(Program, ReplacesDimensionsInsideAttributes) {
  ProgramBuilder b;
  b.require("n <= 3", "too long");
  Value padded = b.op("pad", {b.input("x", F32, {"n"})}, {{"after", {"n"}}});
  b.output("y", b.op("top_k", {padded}, {{"along", 0}, {"count", "n"}}));
  Program renamed = b.build().with({.shapes = {{"x", {"m"}}}});
  EXPECT_EQ(renamed.outputs()[0].typeString(), "i64[m]");
  EXPECT_THAT([&] { renamed.evaluate({filled(F32, {4}, 0)}); }, failsWith("too long"));
}

TEST(Program, TakesNewRanges) {
  Program program = twoOutputs().with({.ranges = {{"n", {2, 3}}}});
  EXPECT_THAT([&] { program.evaluate({f32({1, 2}, {1, 2})}); }, failsWith("in [2, 3]"));
  EXPECT_THAT([&] { program.with({.ranges = {{"m", {}}}}); }, failsWith("no dimension 'm'"));
}

TEST(Program, ListsItsOps) {
  std::vector<OpInfo> ops = twoOutputs().ops();
  ASSERT_EQ(ops.size(), 3U);
  EXPECT_EQ(ops[0].description, "hs.add 'doubled'");
  EXPECT_THAT(ops[1].operands, ElementsAre(0));
  EXPECT_THAT(ops[2].outputs, ElementsAre(1));
  EXPECT_THAT([] { twoOutputs().upTo(3); }, failsWith("no op 3"));
}

TEST(Program, FindsTheTablesThatAnInputIndexes) {
  ProgramBuilder b;
  Value table = b.input("table", F32, {"rows", 9});
  auto lookUp = [&](const std::string &name, const Value &indices, int axis) {
    b.output(name, b.op("gather", {table, indices}, {{"along", axis}}));
  };
  Value ids = b.input("ids", I32, {2}), shifted = b.input("shifted", I64, {2});
  lookUp("a", b.op("convert", {ids}, {{"type", I64}}), 0);
  lookUp("b", ids, 1);
  lookUp("c", b.op("add", {shifted, b.literal(i64({}, {2}))}), 1);
  Program program = b.build();
  EXPECT_EQ(program.indexLimit(0, {{"rows", 5}}), std::nullopt);
  EXPECT_EQ(program.indexLimit(1, {{"rows", 5}}), 5);
  EXPECT_EQ(program.indexLimit(1, {{"rows", 50}}), 9);
  EXPECT_EQ(program.indexLimit(2, {{"rows", 5}}), 1);
}

} // namespace
} // namespace hotshape::test
