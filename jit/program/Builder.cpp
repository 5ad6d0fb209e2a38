#include "hotshape/builder.h"

#include "dialects/hs/Builders.h"
#include "dialects/hs/Program.h"
#include "jit/program/OpByName.h"
#include "jit/program/Ports.h"
#include "jit/program/ProgramIr.h"

#include "llvm/ADT/StringSet.h"

namespace hotshape {

/// The program under construction, which its modules and values share.
class BuilderState : public std::enable_shared_from_this<BuilderState> {
public:
  struct Function {
    mlir::func::FuncOp op;
    std::vector<std::string> inputNames;
    std::vector<NamedValue> outputs;
    std::map<std::string, DimensionRange> ranges;

    mlir::OpBuilder atEnd() { return mlir::OpBuilder::atBlockTerminator(&op.front()); }
  };

  size_t addFunction(const std::string &name) {
    checkUnspent();
    if (name.empty() || !names_.insert(name).second)
      throw Error("a module needs a name of its own, but got '" + name + "'");
    auto builder = mlir::OpBuilder::atBlockEnd(module_->getBody());
    mlir::Location location = builder.getUnknownLoc();
    auto op = mlir::func::FuncOp::create(builder, location, name, builder.getFunctionType({}, {}));
    if (!functions_.empty())
      op.setPrivate();
    builder.setInsertionPointToEnd(op.addEntryBlock());
    mlir::func::ReturnOp::create(builder, location);
    functions_.push_back({op});
    return functions_.size() - 1;
  }

  Function &function(size_t index) {
    checkUnspent();
    return functions_[index];
  }

  Value wrap(mlir::Value value) { return {shared_from_this(), value.getAsOpaquePointer()}; }

  /// Throws unless the values belong to the function.
  llvm::SmallVector<mlir::Value> unwrap(llvm::ArrayRef<Value> values, Function &user) const {
    return llvm::map_to_vector(values, [&](const Value &value) {
      auto inner = mlir::Value::getFromOpaquePointer(value.value_);
      if (value.state_.get() != this || inner.getParentBlock() != &user.op.front())
        throw Error("the module '" + user.op.getName().str() + "' is given a value of another");
      return inner;
    });
  }

  static hs::TensorType tensorTypeOf(const Value &value) {
    value.state_->checkUnspent();
    mlir::Type type = mlir::Value::getFromOpaquePointer(value.value_).getType();
    if (!mlir::isa<hs::TensorType>(type))
      throw Error("a tensor is needed, but this is a tuple; pick from it with get_tuple_elem");
    return mlir::cast<hs::TensorType>(type);
  }

  Program finish() {
    checkUnspent();
    // The work is done on a copy, so that the caller can carry on after a failed check.
    mlir::IRMapping copies;
    mlir::OwningOpRef program(mlir::cast<mlir::ModuleOp>((*module_)->clone(copies)));
    for (auto [function, copy] : llvm::zip(functions_, program->getOps<mlir::func::FuncOp>())) {
      writePorts(function, copy, copies);
      eraseUnusedOps(copy);
    }
    hs::verifyProgram(*program);
    module_ = nullptr;
    return Program(std::make_shared<ProgramIr>(std::move(context_), std::move(program)));
  }

private:
  void checkUnspent() const {
    if (!module_)
      throw Error("this builder has already built its program");
  }

  static void writePorts(const Function &function, mlir::func::FuncOp copy,
                         const mlir::IRMapping &copies) {
    std::vector<NamedValue> outputs;
    for (const auto &[name, value] : function.outputs)
      outputs.emplace_back(name, copies.lookup(value));
    setOutputs(copy, outputs);
    for (auto [position, name] : llvm::enumerate(function.inputNames))
      copy.setArgAttr(position, hs::kNameAttr, mlir::StringAttr::get(copy.getContext(), name));
    std::vector<Dimension> dimensions;
    for (const auto &[name, range] : function.ranges)
      dimensions.push_back(toDimension(name, range));
    hs::setDimensions(copy, dimensions);
  }

  std::unique_ptr<mlir::MLIRContext> context_ = ProgramIr::makeContext();
  mlir::OwningOpRef<mlir::ModuleOp> module_ =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(context_.get()));
  std::vector<Function> functions_;
  llvm::StringSet<> names_;
};

ElementType Value::type() const { return BuilderState::tensorTypeOf(*this).getElement(); }

std::vector<Size> Value::shape() const {
  return describeShape(BuilderState::tensorTypeOf(*this).getShape());
}

Value Module::input(const std::string &name, ElementType type,
                    const std::vector<Size> &shape) const {
  BuilderState::Function &function = state_->function(index_);
  hs::TensorType tensor = hs::getTensorType(function.op.getContext(), toSymbolicShape(shape), type);
  try {
    tensor.check();
  } catch (const Error &error) {
    throw Error("input '" + name + "': " + error.what());
  }
  function.inputNames.push_back(name);
  mlir::Block &body = function.op.front();
  mlir::Value input = body.addArgument(tensor, function.op.getLoc());
  function.op.setFunctionType(function.atEnd().getFunctionType(body.getArgumentTypes(), {}));
  return state_->wrap(input);
}

void Module::output(const std::string &name, const Value &value) const {
  BuilderState::Function &function = state_->function(index_);
  BuilderState::tensorTypeOf(value);
  function.outputs.emplace_back(name, state_->unwrap(value, function).front());
}

void Module::bound(const std::string &dimension, const DimensionRange &range) const {
  state_->function(index_).ranges[dimension] = range;
}

void Module::require(const std::string &condition, const std::string &message) const {
  mlir::OpBuilder builder = state_->function(index_).atEnd();
  hs::createRequire(builder, builder.getUnknownLoc(), SizeCondition::parse(condition), message);
}

Value Module::literal(const Tensor &tensor) const {
  mlir::OpBuilder builder = state_->function(index_).atEnd();
  return state_->wrap(hs::createLiteral(builder, builder.getUnknownLoc(), tensor));
}

Value Module::op(const std::string &name, const std::vector<Value> &operands,
                 const std::vector<Attribute> &attributes) const {
  BuilderState::Function &function = state_->function(index_);
  mlir::OpBuilder builder = function.atEnd();
  return state_->wrap(
      createOpByName(builder, name, state_->unwrap(operands, function), attributes));
}

Value Module::selectModule(const std::vector<Module> &submodules, const std::vector<Value> &inputs,
                           const std::vector<std::vector<Size>> &shapes) const {
  BuilderState::Function &function = state_->function(index_);
  mlir::OpBuilder builder = function.atEnd();
  if (submodules.empty())
    throw Error("hs.select_module needs a submodule");
  llvm::SmallVector<mlir::Attribute> callees;
  for (const Module &submodule : submodules) {
    if (submodule.state_ != state_)
      throw Error("hs.select_module is given a submodule of another program");
    callees.push_back(mlir::FlatSymbolRefAttr::get(state_->function(submodule.index_).op));
  }
  const std::vector<NamedValue> &outputs = state_->function(submodules.front().index_).outputs;
  if (outputs.size() != shapes.size())
    throw Error("hs.select_module is given " + std::to_string(shapes.size()) +
                " shapes, but its first submodule has " + std::to_string(outputs.size()) +
                " outputs");
  llvm::SmallVector<mlir::Type> types;
  for (auto [output, shape] : llvm::zip(outputs, shapes)) {
    hs::TensorType type = hs::typeOf(output.second).withShape(toSymbolicShape(shape));
    type.check();
    types.push_back(type);
  }
  return state_->wrap(
      hs::SelectModuleOp::create(builder, builder.getUnknownLoc(), builder.getTupleType(types),
                                 builder.getArrayAttr(callees), state_->unwrap(inputs, function)));
}

ProgramBuilder::ProgramBuilder() : Module(std::make_shared<BuilderState>(), 0) {
  state_->addFunction(hs::kEntryName.str());
}

Module ProgramBuilder::addModule(const std::string &name) const {
  return {state_, state_->addFunction(name)};
}

Program ProgramBuilder::build() const { return state_->finish(); }

} // namespace hotshape
