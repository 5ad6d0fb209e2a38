#include "dialects/hs/Text.h"
#include "test/reference/Graph.h"

#include <random>

namespace hotshape::test {
namespace {

constexpr std::string_view kProgram = R"(!rows = !hs.tensor<[n, 2], f32>
func.func @main(%x: !rows {hs.name = "x"}) -> !hs.tensor<[2 * n], i64>
    attributes {hs.dims = {n = #hs.range<1, ?, preferred [2]>}} {
  // A comment may hold anything: ((( <<< "
  %w = hs.literal dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %y = hs.dot %x, %w : (!rows, !hs.tensor<[2, 2], f32>) -> !rows loc("layer/0")
  hs.require <n at_most 9>, "short"
  %p = hs.pad %y before [0, 0] after [n, 0] fill(0.0 : f32) : !rows -> !hs.tensor<[2 * n, 2], f32>
  %i = hs.argmax %p along -1 : !hs.tensor<[2 * n, 2], f32> -> !hs.tensor<[2 * n, 1], i64>
  %z = hs.reshape %i : !hs.tensor<[2 * n, 1], i64> -> !hs.tensor<[2 * n], i64>
  return %z : !hs.tensor<[2 * n], i64>
}
)";

std::string reprint(std::string_view text) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  std::string printed;
  llvm::raw_string_ostream stream(printed);
  hs::printProgram(*hs::parseProgram(context, text, "model.mlir"), stream);
  return printed;
}

void expectRefusal(const std::string &text, const std::string &message) {
  EXPECT_THAT([&] { reprint(text); }, throwsError(message));
}

std::string
repeat(int count,
       const std::function<std::string(const std::string &, const std::string &)> &line) {
  std::string text;
  for (int index = 0; index < count; ++index)
    text += line(std::to_string(index), std::to_string(index + 1));
  return text;
}

TEST(HsText, SavedTextKeepsItsVersionAndNames) {
  std::string saved = reprint(kProgram);
  EXPECT_THAT(saved, testing::AllOf(testing::HasSubstr("hs.version = 1"),
                                    testing::HasSubstr("\"layer/0\""),
                                    testing::Not(testing::HasSubstr("model.mlir"))));
  EXPECT_EQ(reprint(saved), saved);
}

TEST(HsText, ByteOrderMarkAndCarriageReturnsChangeNothing) {
  std::string windows = "\xEF\xBB\xBF\r\n";
  for (char c : kProgram)
    windows += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_EQ(reprint(windows), reprint(kProgram));
}

TEST(HsText, ANewerVersionIsRefusedBeforeItsOps) {
  expectRefusal("module attributes {hs.version = 2} { hs.future }",
                "model.mlir:1:20: the program has hs.version 2");
}

TEST(HsText, ErrorsHaveTheirPlace) {
  expectRefusal("\n  hs.nonsense", "model.mlir:2:3: custom op 'hs.nonsense' is unknown");
  expectRefusal("", "no function @main");
  expectRefusal("ML\xEFR", "bytecode");
  for (std::string alignment : {"00000000", "00000080"})
    expectRefusal("{-# dialect_resources: {builtin: {w: \"0x" + alignment + "00\"}} #-}",
                  "alignment must be");
  expectRefusal("func.func private @main()", "@main at model.mlir:1:1 needs a body");
  expectRefusal("func.func @main(%x: f32) { return }",
                "the input 'input0', which is no !hs.tensor");
  expectRefusal("func.func @main(%x: !hs.tensor<[n + 1], f32>) { return }", "the symbol 'n'");
  expectRefusal("func.func @main() { func.call @main() : () -> ()\n return }",
                "func.call at model.mlir:1:21, which is no hs op");
}

TEST(HsText, NestingIsLimited) {
  std::string limit = "nests more than 200 levels";
  expectRefusal("#a = " + std::string(100000, '['), limit);
  expectRefusal("#a = affine_map<(d) -> (" + std::string(100000, '-') + "d)>", limit);
  expectRefusal(
      "#a0 = 1\n" +
          repeat(300, [](auto i, auto next) { return "#a" + next + " = [#a" + i + "]\n"; }),
      limit);
  expectRefusal("!a0 = i1\n" + repeat(60,
                                      [](auto i, auto next) {
                                        return "!a" + next + " = tuple<!a" + i + ", !a" + i + ">\n";
                                      }),
                "an alias, written out, is over");
  expectRefusal("!a = !hs.tensor<[1], // > \n f32>", "a comment inside a type");
  EXPECT_NO_THROW(
      reprint("#a = " + std::string(200, '[') + std::string(200, ']') + std::string(kProgram)));
}

TEST(HsText, CountsAreLimited) {
  std::string ops;
  for (int64_t count = 0; count <= hs::kMaxOps; ++count)
    ops += "hs.op\n";
  expectRefusal(ops, "more than 1000000 ops");
  expectRefusal("#a = " + std::string(5000, '9'), "more than 1000 digits");
  expectRefusal("func.func @main() { return %x#2000000000 : i1 }", "a result number");
}

TEST(HsText, SubmodulesNeitherRecurseNorNestWithoutEnd) {
  auto calls = [](const std::string &caller, const std::string &callee) {
    return "func.func @f" + caller + "() { %r = hs.select_module [@f" + callee +
           "]() : () -> tuple<>\n return }\n";
  };
  std::string entry = "func.func @main() { return }\n";
  expectRefusal(entry + calls("0", "1") + calls("1", "0"), "leads back to @f0");
  expectRefusal(entry + repeat(300, calls) + "func.func @f300() { return }",
                "more than 200 levels");
}

TEST(HsText, DamagedTextIsReadOrRefused) {
  std::mt19937 random(1);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string text(kProgram);
    text.replace(random() % text.size(), random() % 4,
                 kProgram.substr(random() % text.size(), random() % 6));
    try {
      hs::parseProgram(context, text, "damaged.mlir");
    } catch (const Error &) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1500);
}

} // namespace
} // namespace hotshape::test
