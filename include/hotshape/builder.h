#pragma once

#include "hotshape/program.h"

#include <functional>
#include <variant>

namespace hotshape {

class BuilderState;

/// A named setting of an op, such as `{"along", -1}`, `{"kind", "sum"}` or `{"pads", {1, 1}}`.
struct Attribute {
  using Setting = std::variant<int64_t, double, std::string, std::vector<Size>, ElementType>;

  template <std::integral Integer>
  Attribute(std::string name, Integer value)
      : name(std::move(name)), value(static_cast<int64_t>(value)) {}
  Attribute(std::string name, Setting value) : name(std::move(name)), value(std::move(value)) {}
  Attribute(std::string name, std::initializer_list<Size> list)
      : name(std::move(name)), value(std::vector<Size>(list)) {}
  Attribute(std::string name, const Shape &list)
      : name(std::move(name)), value(std::vector<Size>(list.begin(), list.end())) {}

  std::string name;
  Setting value;
};

/// A tensor, or the tuple from `selectModule`, in a program that is being built.
class Value {
public:
  /// Both throw for a tuple.
  ElementType type() const;
  std::vector<Size> shape() const;

private:
  friend class BuilderState;
  Value(std::shared_ptr<BuilderState> state, void *value, size_t body)
      : state_(std::move(state)), value_(value), body_(body) {}

  std::shared_ptr<BuilderState> state_;
  void *value_;
  size_t body_;
};

/// A program's main module, or a submodule. Copies name the same module. A call that throws adds
/// nothing that the program would run.
class Module {
public:
  /// Inputs and outputs are passed in the order in which they are added.
  Value input(const std::string &name, ElementType type, const std::vector<Size> &shape) const;
  void output(const std::string &name, const Value &value) const;
  /// Without this, a dimension may have any size from 0.
  void bound(const std::string &dimension, const DimensionRange &range) const;
  /// Refuses calls with `message` unless a condition such as `length <= 512` holds.
  void require(const std::string &condition, const std::string &message) const;

  /// The elements are shared, and must not change afterwards.
  Value literal(const Tensor &tensor) const;

  /// Adds any op of the hs dialect, named without its `hs.`, and checks it at once.
  ///
  /// Elementwise ops broadcast as in NumPy. Where the result's type does not follow from the
  /// operands, the attributes `shape` and `type` give it. Strides, dilations and steps default to
  /// 1, and pads and fills to 0. The attribute `name` names the result, for messages and for
  /// `LoadOptions::outputs`.
  Value op(const std::string &name, const std::vector<Value> &operands,
           const std::vector<Attribute> &attributes = {}) const;

  using Step = std::function<std::vector<Value>(const std::vector<Value> &)>;
  /// Adds an `hs.loop` along the first axis of `stacks`. `step` is called once, to build the body
  /// with this module. It takes the carried values and then a row of each stack, and gives the next
  /// carried values and then any outputs. The results are the last carried values, and then each
  /// output stacked. The body's values end with it.
  std::vector<Value> loop(const std::vector<Value> &carried, const std::vector<Value> &stacks,
                          const Step &step) const;

  /// Runs the first submodule whose inputs fit. `shapes` has one entry for each of their outputs.
  /// The result is a tuple, for `get_tuple_elem`.
  Value selectModule(const std::vector<Module> &submodules, const std::vector<Value> &inputs,
                     const std::vector<std::vector<Size>> &shapes) const;

protected:
  Module(std::shared_ptr<BuilderState> state, size_t index)
      : state_(std::move(state)), index_(index) {}

private:
  friend class ProgramBuilder;

  std::shared_ptr<BuilderState> state_;
  size_t index_;
};

/// Builds one program, and is its main module. It is for one thread at a time.
///
///     ProgramBuilder builder;
///     Value x = builder.input("x", ElementType::F32, {"batch", 4});
///     builder.output("y", builder.op("tanh", {x}));
///     Program program = builder.build();
class ProgramBuilder : public Module {
public:
  ProgramBuilder();

  Module addModule(const std::string &name) const;
  /// Checks the whole program. If that passes, the builder, its modules and its values are spent.
  Program build() const;
};

} // namespace hotshape
