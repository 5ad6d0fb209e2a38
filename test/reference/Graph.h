// A program under construction, for tests below the public API.
#pragma once

#include "dialects/hs/Builders.h"
#include "dialects/hs/Program.h"
#include "reference/Evaluator.h"

#include <gmock/gmock.h>

namespace hotshape::test {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

inline auto throwsError(const std::string &part) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(part));
}

/// Matches `Tensor::toValues`, with NaN equal to NaN.
inline auto near(const std::vector<double> &expected, double tolerance = 0) {
  return testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), expected);
}

class Graph {
public:
  Graph() {
    context.loadDialect<hs::HsDialect, mlir::func::FuncDialect>();
    module = mlir::ModuleOp::create(location);
    builder.setInsertionPointToEnd(module->getBody());
    entry = mlir::func::FuncOp::create(builder, location, hs::kEntryName,
                                       builder.getFunctionType({}, {}));
    builder.setInsertionPointToEnd(entry.addEntryBlock());
  }

  /// A parameter that will be given `value`. Its shape is the value's, unless one is declared.
  mlir::Value input(const Tensor &value, hs::SizeList shape = {}) {
    if (shape.empty())
      shape.assign(value.shape().begin(), value.shape().end());
    inputs.push_back(value);
    mlir::Value parameter =
        entry.front().addArgument(hs::getTensorType(&context, shape, value.type()), location);
    entry.setType(builder.getFunctionType(entry.front().getArgumentTypes(), {}));
    return parameter;
  }

  mlir::Value input(ElementType type, Shape shape, const std::vector<double> &values) {
    return input(Tensor::fromValues(type, std::move(shape), values));
  }

  template <typename Op, typename... Arguments>
  mlir::Value create(const Arguments &...arguments) {
    return hs::create<Op>(builder, location, arguments...);
  }

  mlir::Value elementwise(hs::ElementwiseKind kind, mlir::ValueRange operands) {
    return hs::createElementwise(builder, location, kind, operands);
  }

  /// Makes these the results, in place of any earlier ones. More ops may still be added.
  void finish(mlir::ValueRange outputs) {
    if (entry.front().mightHaveTerminator())
      entry.front().back().erase();
    builder.setInsertionPointToEnd(&entry.front());
    builder.setInsertionPoint(mlir::func::ReturnOp::create(builder, location, outputs));
    entry.setType(builder.getFunctionType(entry.getArgumentTypes(), outputs.getTypes()));
    hs::verifyProgram(*module);
  }

  Tensor run(mlir::Value output) {
    finish(output);
    return reference::evaluate(*module, std::vector<TensorView>(inputs.begin(), inputs.end()))[0];
  }

  std::vector<double> values(mlir::Value output) { return run(output).toValues(); }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OpBuilder builder{&context};
  mlir::Location location = builder.getUnknownLoc();
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp entry;
  std::vector<Tensor> inputs;
};

} // namespace hotshape::test
