#include "dialects/hs/Constants.h"
#include "dialects/hs/Text.h"
#include "test/reference/Graph.h"

namespace hotshape::test {
namespace {

using enum ElementType;

const SizeExpr a = SizeExpr::symbol("a"), b = SizeExpr::symbol("b"), c = SizeExpr::symbol("c");

struct HsBuilders : testing::Test, Graph {};

TEST_F(HsBuilders, ABrokenRuleNamesTheNodeAndLeavesNothing) {
  mlir::Value x = input(Tensor(F32, {2, 3}));
  location = mlir::NameLoc::get(builder.getStringAttr("fc"));
  EXPECT_THAT(
      [&] { create<hs::DotOp>(x, x); },
      throwsError("hs.dot 'fc' expects equal summed sizes, but got f32[2, 3] and f32[2, 3]"));
  EXPECT_THAT([&] { create<hs::BroadcastOp>(x, hs::SizeList(17, 1)); }, throwsError("limit of 16"));
  EXPECT_THAT([&] { elementwise(hs::ElementwiseKind::Add, x); }, throwsError("2 operands"));
  mlir::OperationState state(location, "hs.argmax", x, {});
  state.addAttribute("along", builder.getStringAttr("rows"));
  EXPECT_THAT([&] { hs::create(builder, state); }, throwsError("'along'"));
  EXPECT_TRUE(entry.front().empty());
}

TEST_F(HsBuilders, BroadcastSizesAreRightAndCanonical) {
  auto join = [](const SizeExpr &lhs, const SizeExpr &rhs) {
    return hs::broadcastShapes(lhs, rhs)[0];
  };
  EXPECT_EQ(join(join(a, b), a), join(b, a));
  EXPECT_EQ(join(join(a, b), c), join(a, join(c, b)));
  EXPECT_EQ(join(a, 3), 3);
  for (int64_t size : {0, 1, 5})
    for (const SizeValues &values :
         {SizeValues{{"a", 1}, {"b", size}}, {{"a", size}, {"b", 1}}, {{"a", size}, {"b", size}}})
      EXPECT_EQ(join(a, b).evaluate(values), size);
  EXPECT_THAT([&] { join(2, 3); }, throwsError("do not broadcast"));
}

TEST_F(HsBuilders, LiteralsOfEveryTypeAndSizeSurviveText) {
  std::vector<Tensor> tensors;
  llvm::SmallVector<mlir::Value> literals;
  for (int type = 0; type <= static_cast<int>(F64); ++type)
    for (int64_t size : {0, 1, 19, 1500}) {
      tensors.push_back(Tensor::generate(static_cast<ElementType>(type), {size}, size));
      literals.push_back(hs::createLiteral(builder, location, tensors.back()));
    }
  finish(literals);
  std::string text;
  llvm::raw_string_ostream stream(text);
  hs::printProgram(*module, stream);
  std::vector<Tensor> outputs = reference::evaluate(*hs::parseProgram(context, text, "saved"), {});
  for (auto [output, tensor] : llvm::zip_equal(outputs, tensors))
    EXPECT_EQ(output.toValues(), tensor.toValues()) << toString(tensor.type()) << tensor.size();
}

TEST(HsLiterals, LargeOnesAreSharedAndOutliveTheContext) {
  auto elements = std::make_shared<std::array<float, 1000>>();
  std::weak_ptr<void> watcher = elements;
  Tensor shared;
  {
    Graph graph;
    shared =
        hs::toTensor(hs::toAttribute(&graph.context, Tensor(F32, {1000}, std::move(elements))));
  }
  EXPECT_EQ(shared.data(), watcher.lock().get());
  shared = {};
  EXPECT_TRUE(watcher.expired());
}

TEST_F(HsBuilders, TheSignatureHasNamesAndRanges) {
  finish(input(Tensor(F16, {1, 1, 2}), {b, a, a + b}));
  entry.setArgAttr(0, hs::kNameAttr, builder.getStringAttr("tokens"));
  hs::setDimensions(entry, {Dimension{"a", {1, 8}, {4}}});
  Signature signature = hs::getSignature(entry);
  EXPECT_EQ(signature.inputs[0].name, "tokens");
  EXPECT_EQ(signature.outputs[0].name, "output0");
  EXPECT_THAT(
      signature.dimensions,
      testing::ElementsAre(testing::FieldsAre("b", SizeRange(), testing::IsEmpty()),
                           testing::FieldsAre("a", SizeRange{1, 8}, testing::ElementsAre(4))));
}

} // namespace
} // namespace hotshape::test
