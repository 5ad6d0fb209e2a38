// The elements of tensors that decide shapes, axes and branches, which must be known at import.
#pragma once

#include "import/emit/Emitter.h"

namespace hotshape::onnx {

/// The elements would be known if these inputs of the program were.
class NeedsValues : public Error {
public:
  explicit NeedsValues(std::vector<unsigned> arguments)
      : Error("the values of inputs are needed"), arguments(std::move(arguments)) {}

  std::vector<unsigned> arguments;
};

/// The elements of a literal.
std::optional<Tensor> constantOf(Value value);
/// Whole elements that follow from constants and sizes alone.
std::optional<Sizes> sizesOf(Value value);
/// The small inputs on whose elements the value depends, if it depends on no other data.
std::vector<unsigned> findDecidingInputs(Value value);

/// These throw `NeedsValues`, or an `Error` that speaks of the value as `role`.
Sizes knownSizes(Value value, const std::string &role);
SizeExpr knownSize(Value value, const std::string &role);
Ints knownInts(Value value, const std::string &role);
int64_t knownInt(Value value, const std::string &role);
std::vector<double> knownFloats(Value value, const std::string &role);
double knownFloat(Value value, const std::string &role);

} // namespace hotshape::onnx
