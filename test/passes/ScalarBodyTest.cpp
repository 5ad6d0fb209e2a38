// Runs each scalar body through MLIR's own constant folders, and compares it with ref.
#include "passes/linalg/ScalarBody.h"
#include "dialects/hs/Constants.h"
#include "test/reference/Graph.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace hotshape::test {
namespace {

using Kind = hs::ElementwiseKind;

const std::vector<double> kEdges = {0, 1, -1, 2.5, -3, 7, 64, 0x1p31, kInf, -kInf, kNan};

Type signless(Type type) {
  return type.isInteger() ? IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth())
                          : type;
}

struct ScalarBody : testing::TestWithParam<int>, Graph {
  ScalarBody() { context.loadDialect<arith::ArithDialect, math::MathDialect>(); }

  /// Null where a folder of the math dialect declines, as it does outside a function's domain.
  TypedAttr fold(Operation *op, ArrayRef<Tensor> operands) {
    Block block;
    OpBuilder inner(&context);
    inner.setInsertionPointToEnd(&block);
    auto scalars = llvm::map_to_vector(operands, [&](const Tensor &operand) -> Value {
      auto dense = cast<DenseElementsAttr>(hs::toAttribute(&context, operand));
      dense = dense.bitcast(signless(dense.getElementType()));
      return arith::ConstantOp::create(inner, location,
                                       cast<TypedAttr>(dense.getSplatValue<Attribute>()));
    });
    Value result = buildScalar(inner, op, scalars);
    DenseMap<Value, Attribute> known;
    for (Operation &step : block) {
      EXPECT_TRUE(isa<arith::ConstantOp>(step) || step.hasTrait<OpTrait::Elementwise>());
      auto arguments =
          llvm::map_to_vector(step.getOperands(), [&](Value value) { return known[value]; });
      known[step.getResult(0)] = foldStep(step, arguments, known);
      if (!known[step.getResult(0)]) {
        EXPECT_TRUE(isa<math::MathDialect>(step.getDialect()))
            << step.getName().getStringRef().str();
        return {};
      }
    }
    return cast<TypedAttr>(known[result]);
  }

  Attribute foldStep(Operation &step, ArrayRef<Attribute> arguments,
                     DenseMap<Value, Attribute> &known) {
    if (isa<arith::TruncFOp, arith::ExtFOp>(step)) // Their folders decline to round.
      return FloatAttr::get(step.getResult(0).getType(),
                            cast<FloatAttr>(arguments[0]).getValueAsDouble());
    if (isa<arith::RemFOp>(step))
      return FloatAttr::get(step.getResult(0).getType(),
                            std::fmod(cast<FloatAttr>(arguments[0]).getValueAsDouble(),
                                      cast<FloatAttr>(arguments[1]).getValueAsDouble()));
    SmallVector<OpFoldResult> folded;
    while (folded.empty()) // A commutative op may first reorder its operands.
      if (failed(step.fold(
              llvm::map_to_vector(step.getOperands(), [&](Value value) { return known[value]; }),
              folded)))
        return {};
    auto same = dyn_cast<Value>(folded[0]);
    return same ? known[same] : cast<Attribute>(folded[0]);
  }

  void expectAgreement(Value value, ArrayRef<double> numbers) {
    Operation *op = value.getDefiningOp();
    SmallVector<Tensor> operands;
    for (auto [operand, number] : llvm::zip(op->getOperands(), numbers))
      operands.push_back(Tensor::fromValues(hs::typeOf(operand).getElement(), {}, {number}));
    TypedAttr scalar = fold(op, operands);
    if (!scalar)
      return;
    ++compared;
    auto dense =
        DenseElementsAttr::get(RankedTensorType::get({}, scalar.getType()), Attribute(scalar));
    Tensor got = hs::toTensor(dense.bitcast(hs::typeOf(value).getElementType()));
    Tensor wanted = reference::evaluateOp(op, operands);
    double step = wanted.bytes() == 2 ? 1e-2 : 1e-6, exact = wanted.get(0);
    SCOPED_TRACE(hs::describe(op) + " to " + hs::typeOf(value).str() +
                 testing::PrintToString(numbers.vec()));
    if (isFloat(wanted.type()))
      EXPECT_THAT(got.toValues(), near({exact}, std::isfinite(exact) ? step * std::abs(exact) : 0));
    else
      EXPECT_EQ(std::string_view(got.data<char>(), got.bytes()),
                std::string_view(wanted.data<char>(), wanted.bytes()));
  }

  ElementType type = static_cast<ElementType>(GetParam());
  int compared = 0;
};

TEST_P(ScalarBody, EveryOpAgreesWithRefAtTheEdges) {
  Value a = input(Tensor(type, {})), b = input(Tensor(type, {}));
  SmallVector<Value> unary,
      binary = {elementwise(Kind::Select, {input(Tensor(ElementType::Bool, {})), a, b})};
  for (unsigned kind = 0; kind <= hs::getMaxEnumValForElementwiseKind(); ++kind)
    for (auto [list, operands] : {std::pair(&unary, SmallVector<Value>{a}), {&binary, {a, b}}})
      try {
        list->push_back(elementwise(static_cast<Kind>(kind), operands));
      } catch (const Error &) { // It takes another type, or another number of operands.
        continue;
      }
  for (int to = 0; to <= static_cast<int>(ElementType::F64); ++to)
    if (to != GetParam())
      unary.push_back(hs::createConvert(builder, location, a,
                                        hs::toMlirType(&context, static_cast<ElementType>(to))));
  for (double first : kEdges) {
    for (Value value : unary)
      expectAgreement(value, first);
    for (double second : kEdges)
      for (Value value : binary)
        expectAgreement(value, {first, second, 5});
  }
  EXPECT_GT(compared, 1500);
}

INSTANTIATE_TEST_SUITE_P(Types, ScalarBody,
                         testing::Range(0, static_cast<int>(ElementType::F64) + 1));

} // namespace
} // namespace hotshape::test
