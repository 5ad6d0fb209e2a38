#include "hotshape/builder.h"

#include "dialects/hs/Builders.h"
#include "dialects/hs/Program.h"
#include "jit/program/OpByName.h"
#include "jit/program/Ports.h"
#include "jit/program/ProgramIr.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringSet.h"

#include <deque>
#include <set>

namespace hotshape {

/// The program under construction, which its modules and values share.
class BuilderState : public std::enable_shared_from_this<BuilderState> {
public:
  struct Function {
    mlir::func::FuncOp op;
    std::vector<std::string> inputNames;
    std::vector<NamedValue> outputs;
    std::map<std::string, DimensionRange> ranges;

    /// The bodies of the loops that are being built, the innermost last.
    std::vector<mlir::Block *> bodies;
    /// Its values carry this number. 0 stands for the function's own block.
    size_t openBody = 0;

    mlir::OpBuilder atEnd() {
      return bodies.empty() ? mlir::OpBuilder::atBlockTerminator(&op.front())
                            : mlir::OpBuilder::atBlockEnd(bodies.back());
    }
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

  Value wrap(mlir::Value value, size_t body) {
    return {shared_from_this(), value.getAsOpaquePointer(), body};
  }

  std::vector<Value> wrap(mlir::ValueRange values, size_t body) {
    std::vector<Value> wrapped;
    for (mlir::Value value : values)
      wrapped.push_back(wrap(value, body));
    return wrapped;
  }

  /// Returns what the body yields.
  llvm::SmallVector<mlir::Value> buildBody(Function &function, mlir::Block &body,
                                           const Module::Step &step) {
    size_t number = ++bodyCount_, outer = std::exchange(function.openBody, number);
    function.bodies.push_back(&body);
    openBodies_.insert(number);
    llvm::scope_exit close([&] {
      openBodies_.erase(number);
      function.bodies.pop_back();
      function.openBody = outer;
    });
    std::vector<Value> results = step(wrap(body.getArguments(), number));
    llvm::for_each(results, tensorTypeOf);
    return unwrap(results, function);
  }

  /// Throws unless the values belong to the function.
  llvm::SmallVector<mlir::Value> unwrap(llvm::ArrayRef<Value> values, Function &user) const {
    return llvm::map_to_vector(values, [&](const Value &value) {
      auto inner = mlir::Value::getFromOpaquePointer(value.value_);
      value.state_->checkAlive(value);
      if (value.state_.get() != this || !user.op.getBody().isAncestor(inner.getParentRegion()))
        throw Error("the module '" + user.op.getName().str() + "' is given a value of another");
      return inner;
    });
  }

  static hs::TensorType tensorTypeOf(const Value &value) {
    value.state_->checkAlive(value);
    mlir::Type type = mlir::Value::getFromOpaquePointer(value.value_).getType();
    if (!mlir::isa<hs::TensorType>(type))
      throw Error("a tensor is needed, but this is a tuple; pick from it with get_tuple_elem");
    return mlir::cast<hs::TensorType>(type);
  }

  Program finish() {
    checkUnspent();
    if (openBodies_.size() > 1)
      throw Error("a program cannot be built inside the body of a loop");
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

  void checkAlive(const Value &value) const {
    checkUnspent();
    if (!openBodies_.contains(value.body_))
      throw Error("a value of a loop's body is used after that body has ended");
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
  std::deque<Function> functions_;
  std::set<size_t> openBodies_ = {0};
  size_t bodyCount_ = 0;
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
  return state_->wrap(input, 0);
}

void Module::output(const std::string &name, const Value &value) const {
  BuilderState::Function &function = state_->function(index_);
  BuilderState::tensorTypeOf(value);
  if (function.openBody != 0)
    throw Error("the output '" + name + "' cannot be added inside the body of a loop");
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
  BuilderState::Function &function = state_->function(index_);
  mlir::OpBuilder builder = function.atEnd();
  return state_->wrap(hs::createLiteral(builder, builder.getUnknownLoc(), tensor),
                      function.openBody);
}

Value Module::op(const std::string &name, const std::vector<Value> &operands,
                 const std::vector<Attribute> &attributes) const {
  BuilderState::Function &function = state_->function(index_);
  mlir::OpBuilder builder = function.atEnd();
  return state_->wrap(createOpByName(builder, name, state_->unwrap(operands, function), attributes),
                      function.openBody);
}

std::vector<Value> Module::loop(const std::vector<Value> &carried, const std::vector<Value> &stacks,
                                const Step &step) const {
  BuilderState::Function &function = state_->function(index_);
  llvm::for_each(llvm::concat<const Value>(carried, stacks), BuilderState::tensorTypeOf);
  mlir::OpBuilder builder = function.atEnd();
  mlir::ValueRange results =
      hs::createLoop(builder, builder.getUnknownLoc(), state_->unwrap(carried, function),
                     state_->unwrap(stacks, function), [&](mlir::ValueRange) {
                       return state_->buildBody(function, *builder.getInsertionBlock(), step);
                     });
  return state_->wrap(results, function.openBody);
}

Value Module::selectModule(const std::vector<Module> &submodules, const std::vector<Value> &inputs,
                           const std::vector<std::vector<Size>> &shapes) const {
  BuilderState::Function &function = state_->function(index_);
  mlir::OpBuilder builder = function.atEnd();
  if (function.openBody != 0)
    throw Error("hs.select_module cannot stand inside the body of a loop");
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
                                 builder.getArrayAttr(callees), state_->unwrap(inputs, function))
          .getResult(),
      0);
}

ProgramBuilder::ProgramBuilder() : Module(std::make_shared<BuilderState>(), 0) {
  state_->addFunction(hs::kEntryName.str());
}

Module ProgramBuilder::addModule(const std::string &name) const {
  return {state_, state_->addFunction(name)};
}

Program ProgramBuilder::build() const { return state_->finish(); }

} // namespace hotshape
