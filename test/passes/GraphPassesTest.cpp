// Seeded random graphs must give the same results under ref before and after the graph passes.
#include "dialects/hs/Constants.h"
#include "passes/graph/Passes.h"
#include "test/reference/Graph.h"

#include "mlir/IR/Verifier.h"

#include <random>
#include <set>

using namespace mlir;

namespace hotshape::test {
namespace {

using enum ElementType;
using Kind = hs::ElementwiseKind;
using Ints = SmallVector<int64_t>;
using hs::SizeList;

const SizeExpr n = SizeExpr::symbol("n"), m = SizeExpr::symbol("m");

class RandomGraph : public Graph {
public:
  explicit RandomGraph(unsigned seed) : random_(seed) {
    tensors_ = {input(Tensor(F64, {1, 1, 4}), {n, m, 4})};
    sizes_ = {add<hs::SizesOp>(hs::getTensorType(&context, {SizeExpr(3)}, I64),
                               SizeList{n - 2, n * m, -1}),
              add<hs::ShapeOfOp>(hs::getTensorType(&context, {SizeExpr(3)}, I64), tensors_[0]),
              hs::createSizes(builder, location, {0, 2, -3})};
    for (int step = 0; step < 12; ++step) {
      tensors_.push_back(growTensor(pick(ArrayRef(tensors_).take_back(2))));
      sizes_.push_back(growSizes(pick(ArrayRef(sizes_))));
    }
    finish({tensors_.end()[-1], tensors_.end()[-2], sizes_.end()[-1], sizes_.end()[-2]});
    hs::setDimensions(entry, {Dimension{"n", {}, {0, 3}}});
  }

private:
  template <typename T>
  T pick(ArrayRef<T> choices) {
    return choices[random_() % choices.size()];
  }

  /// Unlike `create`, this does not fold. An op whose type is inferred takes any for a start.
  Value infer(Operation *op) {
    op->getResult(0).setType(cast<hs::TensorOp>(op).inferType());
    return op->getResult(0);
  }

  template <typename Op, typename... Arguments>
  Value add(const Arguments &...arguments) {
    return infer(Op::create(builder, location, arguments...));
  }

  Value map(Kind kind, ValueRange operands) {
    return infer(builder.create(location,
                                builder.getStringAttr("hs." + stringifyElementwiseKind(kind)),
                                operands, operands.back().getType()));
  }

  Value constant(const Shape &shape, ArrayRef<SizeExpr> broadcastTo) {
    return add<hs::BroadcastOp>(
        hs::createLiteral(builder, location, Tensor::generate(F64, shape, random_())), broadcastTo);
  }

  Value growSizes(Value a) {
    Value b = pick(ArrayRef(sizes_));
    switch (random_() % 5) {
    case 0: {
      Value test = map(pick<Kind>({Kind::Equal, Kind::NotEqual, Kind::Less, Kind::LessEqual,
                                   Kind::Greater, Kind::GreaterEqual}),
                       {a, b});
      return map(Kind::Select,
                 {random_() % 2 == 0 ? test : map(Kind::Not, test), a, pick(ArrayRef(sizes_))});
    }
    case 1:
      return add<hs::SliceOp>(add<hs::ConcatOp>(a.getType(), ValueRange{a, b}, 0), SizeList{5},
                              Ints{-2}, SizeList{3});
    case 2: // A divisor of 0 is where sizes and tensors may differ.
      return map(pick<Kind>({Kind::Div, Kind::Mod, Kind::Rem}),
                 {a, map(Kind::Max, {b, hs::createSizes(builder, location, {1, 1, 1})})});
    case 3:
      return add<hs::GatherOp>(a.getType(), map(pick<Kind>({Kind::Neg, Kind::Abs}), a),
                               hs::createSizes(builder, location, {-1, 0, 0}), 0);
    default:
      return map(pick<Kind>({Kind::Add, Kind::Sub, Kind::Mul, Kind::Min, Kind::Max}), {a, b});
    }
  }

  Value project(Value x, ArrayRef<SizeExpr> shape) {
    int64_t depth = shape[2].constantTerm();
    Value y = add<hs::DotOp>(x.getType(), x, constant({depth, 2}, {shape[0], depth, 2}));
    return random_() % 3 == 0 ? y : map(Kind::Add, {y, constant({2}, hs::typeOf(y).getShape())});
  }

  Value attend(Value x, ArrayRef<SizeExpr> shape) {
    Type any = x.getType();
    Value query = project(x, shape),
          key = add<hs::TransposeOp>(any, project(x, shape), Ints{0, 2, 1});
    Value scores = add<hs::DotOp>(any, query, key);
    ArrayRef<SizeExpr> square = hs::typeOf(scores).getShape();
    for (int step = 0; step < 2; ++step)
      scores = map(pick<Kind>({Kind::Mul, Kind::Add, Kind::Sub}), {scores, constant({}, square)});
    Value weights = add<hs::SoftmaxOp>(any, scores, pick<int64_t>({2, -1, 1}), false);
    return add<hs::DotOp>(any, weights, project(x, shape));
  }

  Value normalize(Value x, ArrayRef<SizeExpr> shape) {
    auto mean = [&](Value of) {
      return add<hs::ReduceOp>(x.getType(), hs::ReduceKind::Mean, of,
                               Ints{pick<int64_t>({2, 2, 0})});
    };
    if (random_() % 2 == 0)
      x = map(Kind::Sub, {x, add<hs::BroadcastOp>(mean(x), shape)});
    Value variance =
        mean(map(Kind::Pow, {x, hs::createSplat(builder, location, hs::typeOf(x), 2)}));
    Value root = map(
        Kind::Sqrt,
        map(Kind::Add, {variance, hs::createSplat(builder, location, hs::typeOf(variance), 0.5)}));
    return map(Kind::Div, {x, add<hs::BroadcastOp>(root, shape)});
  }

  Value growTensor(Value x) {
    ArrayRef<SizeExpr> shape = hs::typeOf(x).getShape();
    switch (random_() % 7) {
    case 0:
      return add<hs::TransposeOp>(x.getType(), x,
                                  pick<Ints>({{1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {0, 1, 2}}));
    case 1:
      return add<hs::ReshapeOp>(x, SizeList{shape[1], shape[0], shape[2]});
    case 2:
      return add<hs::SliceOp>(x, SizeList{shape[0] - 1, 0, 0}, Ints{-1, 2, 1},
                              SizeList{shape[0], ceilDiv(shape[1], 2), shape[2]});
    case 3:
      return map(Kind::Mul, {x, map(Kind::Add, {constant({}, shape), constant({1, 1}, shape)})});
    case 4:
      return normalize(x, shape);
    default:
      return shape[2].isConstant() ? attend(x, shape) : map(Kind::Neg, x);
    }
  }

  std::mt19937 random_;
  SmallVector<Value> tensors_, sizes_;
};

TEST(GraphPasses, KeepTheResultsOfRandomGraphs) {
  std::set<std::string> seen;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    RandomGraph graph(seed);
    OwningOpRef<ModuleOp> optimized = graph.module->clone();
    PassManager manager(&graph.context);
    buildSimplifyPipeline(manager);
    ASSERT_TRUE(succeeded(manager.run(*optimized)));
    hs::verifyProgram(*optimized);
    optimized->walk([&](Operation *op) { seen.insert(op->getName().getStringRef().str()); });
    for (const Shape &shape : {Shape{0, 2, 4}, {1, 1, 4}, {3, 5, 4}, {4, 0, 4}, {2, 3, 4}}) {
      Tensor x = Tensor::generate(F64, shape, seed);
      std::vector<TensorView> inputs = {x};
      std::vector<Tensor> wanted = reference::evaluate(*graph.module, inputs);
      for (auto [got, output] : llvm::zip_equal(reference::evaluate(*optimized, inputs), wanted)) {
        ASSERT_EQ(got.shape(), output.shape());
        ASSERT_THAT(got.toValues(), near(output.toValues(), 1e-9));
      }
    }
  }
  EXPECT_THAT(seen, testing::IsSupersetOf(
                        {"hs.attention", "hs.normalize", "hs.select_module", "hs.sizes"}));
}

} // namespace
} // namespace hotshape::test
