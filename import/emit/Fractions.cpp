#include "import/emit/Fractions.h"

#include "core/Numbers.h"
#include "dialects/hs/Constants.h"
#include "reference/Evaluator.h"

#include <numeric>

namespace hotshape::onnx {
namespace {

using Fraction = FractionTracker::Fraction;
using Fractions = FractionTracker::Fractions;
using Kind = hs::ElementwiseKind;

/// These hold any likely size exactly.
bool isTracked(mlir::Value value) {
  using enum ElementType;
  auto type = mlir::dyn_cast<hs::TensorType>(value.getType());
  return type && llvm::is_contained({I32, I64, F32, F64}, type.getElement()) &&
         provablyAtMost(product(type.getShape()), hs::kMaxKnownSizes);
}

Fraction reduced(const SizeExpr &numerator, int64_t denominator) {
  int64_t common = std::gcd(numerator.knownDivisor(), denominator);
  return {floorDiv(numerator, common), denominator / common};
}

std::optional<Fractions> readFloats(const Tensor &tensor) {
  constexpr int64_t kUnit = 1024;
  Fractions fractions;
  for (double value : Tensor::copyOf(tensor).toValues()) {
    if (std::abs(value) > 0x1p32 || std::floor(value * kUnit) != value * kUnit)
      return std::nullopt;
    fractions.push_back(reduced(static_cast<int64_t>(value * kUnit), kUnit));
  }
  return fractions;
}

Fraction truncated(const Fraction &a) {
  return {floorDiv(max(a.numerator, 0), a.denominator) -
          floorDiv(max(-a.numerator, 0), a.denominator)};
}

std::optional<Fraction> compute(Kind kind, const Fraction &a, const Fraction &b) {
  SizeExpr left = a.numerator * b.denominator, right = b.numerator * a.denominator;
  int64_t common = checkedMul(a.denominator, b.denominator);
  switch (kind) {
  case Kind::Add:
    return reduced(left + right, common);
  case Kind::Sub:
    return reduced(left - right, common);
  case Kind::Min:
    return reduced(min(left, right), common);
  case Kind::Max:
    return reduced(max(left, right), common);
  case Kind::Mul:
    return reduced(a.numerator * b.numerator, common);
  case Kind::Div:
    if (right.asConstant().value_or(0) <= 0)
      return std::nullopt;
    return reduced(left, right.constantTerm());
  case Kind::Neg:
    return Fraction{-a.numerator, a.denominator};
  case Kind::Floor:
    return Fraction{floorDiv(a.numerator, a.denominator)};
  case Kind::Ceil:
    return Fraction{ceilDiv(a.numerator, a.denominator)};
  case Kind::Convert:
    return a;
  default:
    return std::nullopt;
  }
}

std::optional<Fractions> computeAll(hs::ElementwiseOp op, const std::vector<Fractions> &operands) {
  Fractions results;
  for (auto [a, b] : llvm::zip(operands.front(), operands.back())) {
    std::optional<Fraction> result = compute(op.getKind(), a, b);
    if (!result)
      return std::nullopt;
    results.push_back(isFloat(hs::typeOf(op->getResult(0)).getElement()) ? *result
                                                                         : truncated(*result));
  }
  return results;
}

/// Runs the view on the elements' serial numbers, to see where each goes.
std::optional<Fractions> rearrange(mlir::Operation *op, const std::vector<Fractions> &operands) {
  Fractions pool;
  std::vector<Tensor> tensors;
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    hs::TensorType type = hs::typeOf(operand);
    Tensor &tensor = tensors.emplace_back(type.getElement(), *type.getStaticShape());
    bool holdsIndices = index == 1 && mlir::isa<hs::GatherOp>(op);
    for (auto [position, element] : llvm::enumerate(operands[index])) {
      if (holdsIndices && !element.numerator.isConstant())
        return std::nullopt;
      tensor.set(position, holdsIndices ? element.numerator.constantTerm() : std::ssize(pool));
      pool.push_back(element);
    }
  }
  Fractions results;
  for (double serial : reference::evaluateOp(op, tensors).toValues())
    results.push_back(pool[static_cast<size_t>(serial)]);
  return results;
}

} // namespace

std::optional<Fractions> FractionTracker::find(mlir::Value value) const {
  if (auto found = known_.find(value); found != known_.end())
    return found->second;
  if (!isTracked(value))
    return std::nullopt;
  if (std::optional<hs::SizeList> sizes = hs::getKnownSizes(value))
    return Fractions(sizes->begin(), sizes->end());
  auto literal = value.getDefiningOp<hs::LiteralOp>();
  return literal ? readFloats(hs::toTensor(literal.getValue())) : std::nullopt;
}

void FractionTracker::observe(mlir::Value result) {
  mlir::Operation *op = result.getDefiningOp();
  if (!mlir::isa_and_present<hs::ElementwiseOp, hs::BroadcastOp, hs::ConcatOp, hs::GatherOp,
                             hs::ReshapeOp, hs::SliceOp, hs::TransposeOp>(op) ||
      !isTracked(result) || !hs::typeOf(result).getStaticShape())
    return;
  std::vector<Fractions> operands;
  for (mlir::Value operand : op->getOperands()) {
    std::optional<Fractions> known = find(operand);
    if (!known)
      return;
    operands.push_back(std::move(*known));
  }
  try {
    auto elementwise = mlir::dyn_cast<hs::ElementwiseOp>(op);
    if (auto fractions = elementwise ? computeAll(elementwise, operands) : rearrange(op, operands))
      known_[result] = std::move(*fractions);
  } catch (const Error &) { // What overflows, or has a bad index, is left to a kernel.
    return;
  }
}

std::optional<SymbolicShape> FractionTracker::wholeValues(mlir::Value value) const {
  auto found = known_.find(value);
  if (found == known_.end())
    return std::nullopt;
  SymbolicShape values;
  for (const Fraction &element : found->second) {
    if (element.denominator != 1)
      return std::nullopt;
    values.push_back(element.numerator);
  }
  return values;
}

} // namespace hotshape::onnx
