#include "reference/Evaluator.h"

#include "dialects/hs/Checks.h"
#include "dialects/hs/Program.h"
#include "reference/Rules.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace hotshape::reference {
namespace {

[[noreturn]] void refuse(const std::string &message, const SizeValues &sizes) {
  std::string values;
  for (const auto &[name, size] : sizes)
    values += (values.empty() ? "" : ", ") + name + " = " + std::to_string(size);
  throw Error(values.empty() ? message : message + " (" + values + ")");
}

void enforce(const std::vector<hs::SizeCheck> &checks, const SizeValues &sizes) {
  for (const hs::SizeCheck &check : checks)
    if (!check.condition.holds(sizes))
      refuse(check.message, sizes);
}

class Interpreter {
public:
  explicit Interpreter(const Observer &observer) : observer_(observer) {}

  std::vector<Tensor> run(func::FuncOp function, std::vector<Tensor> arguments,
                          const SizeValues &sizes) {
    // A tuple holds several tensors, and any other value one.
    DenseMap<Value, std::vector<Tensor>> values;
    DenseMap<Value, Operation *> lastUser;
    for (auto [parameter, argument] : llvm::zip(function.getArguments(), arguments))
      values[parameter] = {std::move(argument)};
    for (Operation &op : function.front())
      for (Value operand : op.getOperands())
        lastUser[operand] = &op;
    std::vector<Tensor> operands;
    for (Operation &op : function.front()) {
      operands.clear();
      for (Value operand : op.getOperands())
        llvm::append_range(operands, values[operand]);
      for (Value operand : op.getOperands())
        if (lastUser[operand] == &op)
          values.erase(operand);
      std::vector<Tensor> results = step(&op, operands, sizes);
      if (!op.use_empty())
        values[op.getResult(0)] = std::move(results);
    }
    return operands; // Those of the return.
  }

private:
  std::vector<Tensor> step(Operation *op, const std::vector<Tensor> &operands,
                           const SizeValues &sizes) {
    if (auto select = dyn_cast<hs::SelectModuleOp>(op))
      return dispatch(select, operands, sizes);
    if (!isa<hs::TensorOp>(op)) {
      enforce(hs::getCallTimeChecks(op), sizes);
      return {};
    }
    auto pick = dyn_cast<hs::GetTupleElemOp>(op);
    Tensor result = pick ? operands[pick.getIndex()] : evaluateOp(op, operands, sizes);
    if (observer_)
      observer_(op, result);
    return {result};
  }

  std::vector<Tensor> dispatch(hs::SelectModuleOp select, const std::vector<Tensor> &inputs,
                               const SizeValues &sizes) {
    for (const hs::SubmoduleCase &match : hs::getCases(select, symbols_)) {
      if (!llvm::all_of(match.conditions,
                        [&](const SizeCondition &condition) { return condition.holds(sizes); }))
        continue;
      enforce(match.checks, sizes);
      SizeValues inner;
      for (const auto &[name, size] : match.sizes)
        inner[name] = size.evaluate(sizes);
      return run(match.callee, inputs, inner);
    }
    refuse(hs::describeNoMatch(select), sizes);
  }

  const Observer &observer_;
  SymbolTableCollection symbols_;
};

} // namespace

Tensor evaluateOp(Operation *op, std::span<const Tensor> operands, const SizeValues &sizes) {
  enforce(hs::getCallTimeChecks(op), sizes);
  hs::TensorType type = hs::typeOf(op->getResult(0));
  Call call{operands, sizes, type.getElement(), evaluateShape(type.getShape(), sizes)};
  if (countElements(call.shape) == 0)
    return {call.type, call.shape};
  try {
    return llvm::TypeSwitch<Operation *, Tensor>(op)
        .Case<hs::ElementwiseOp, hs::DotOp, hs::ConvolutionOp, hs::PoolOp, hs::AttentionOp,
              hs::ReduceOp, hs::ArgMaxOp, hs::ArgMinOp, hs::SoftmaxOp, hs::NormalizeOp,
              hs::LiteralOp, hs::IotaOp, hs::SizesOp, hs::ShapeOfOp, hs::TransposeOp,
              hs::BroadcastOp, hs::ReshapeOp, hs::SliceOp, hs::ConcatOp, hs::PadOp, hs::GatherOp,
              hs::GatherElementsOp, hs::ScanOp, hs::TopKOp, hs::ScatterOp>(
            [&](auto typed) { return reference::apply(typed, call); })
        .Default([](Operation *other) -> Tensor {
          throw Error(hs::describe(other) + " cannot be evaluated by itself");
        });
  } catch (const std::bad_alloc &) {
    refuse("out of host memory in " + hs::describe(op), sizes);
  } catch (const std::length_error &) {
    refuse("out of host memory in " + hs::describe(op), sizes);
  }
}

std::vector<Tensor> evaluate(ModuleOp module, std::span<const TensorView> inputs,
                             const Observer &observer) {
  func::FuncOp entry = hs::getEntry(module);
  SizeValues sizes = hs::getSignature(entry).solve(inputs);
  std::vector<Tensor> arguments;
  std::ranges::transform(inputs, std::back_inserter(arguments), Tensor::copyOf);
  std::vector<Tensor> outputs = Interpreter(observer).run(entry, std::move(arguments), sizes);
  for (Tensor &output : outputs)
    output = Tensor::copyOf(output);
  return outputs;
}

} // namespace hotshape::reference
