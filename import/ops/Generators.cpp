// Ops that make a tensor from attributes and sizes.
#include "core/Numbers.h"
#include "import/Converter.h"

namespace hotshape::onnx {
namespace {

Value convertConstant(const Call &call) {
  Emitter &emitter = call.emitter();
  for (const char *name : {"value", "sparse_value"})
    if (call.has(name))
      return emitter.literal(call.tensor(name));
  if (call.has("value_float"))
    return emitter.scalar(ElementType::F32, call.number("value_float"));
  if (call.has("value_int"))
    return emitter.size(call.integer("value_int"));
  if (call.has("value_ints")) {
    Ints values = call.ints("value_ints");
    Tensor list(ElementType::I64, {std::ssize(values)});
    llvm::copy(values, list.data<int64_t>());
    return emitter.literal(list);
  }
  check(call.has("value_floats"), "it holds no numbers");
  auto values = llvm::to_vector_of<double>(call.numbers("value_floats"));
  return emitter.literal(Tensor::fromValues(ElementType::F32, {std::ssize(values)}, values));
}

Value convertConstantOfShape(const Call &call) {
  Emitter &emitter = call.emitter();
  Value fill = call.has("value") ? reshape(emitter.literal(call.tensor("value")), {})
                                 : emitter.scalar(ElementType::F32, 0);
  return broadcast(fill, knownSizes(call.input(0), "shape"));
}

SizeExpr rangeLength(Value start, Value limit, Value delta) {
  if (isFloat(start.type()) && (sizesOf(start) || sizesOf(limit))) { // One is a dynamic size.
    Value length = apply(Kind::Ceil, {(limit - start) / delta});
    return max(knownSize(cast(length, ElementType::I64), "length"), 0);
  }
  if (isFloat(start.type())) {
    double span = knownFloat(limit, "limit") - knownFloat(start, "start");
    double step = knownFloat(delta, "delta");
    check(step != 0, "its delta is 0");
    return std::max<int64_t>(saturatingCast<int64_t>(std::ceil(span / step)), 0);
  }
  SizeExpr span = knownSize(limit, "limit") - knownSize(start, "start");
  int64_t step = knownInt(delta, "delta");
  check(step != 0, "its delta is 0");
  return max(step > 0 ? ceilDiv(span, step) : ceilDiv(-span, -SizeExpr(step)), 0);
}

Value convertRange(const Call &call) {
  Value start = reshape(call.input(0), {}), delta = reshape(call.input(2), {});
  SizeExpr length = call.emitter().simplify(rangeLength(start, call.input(1), delta));
  Value steps = call.emitter().iota(length, widen(start).type());
  return cast(steps * widen(delta) + widen(start), start.type());
}

Value convertEyeLike(const Call &call) {
  Value x = call.input(0);
  check(x.rank() == 2, "its input must have rank 2");
  return cast(equal(positions(x, 1) - positions(x, 0), call.integer("k", 0)),
              call.elementType("dtype", x.type()));
}

Value convertOneHot(const Call &call) {
  Value given = call.input(1), values = conform(call.input(2), {2});
  SizeExpr depth = isFloat(given.type()) ? saturatingCast<int64_t>(knownFloat(given, "depth"))
                                         : knownSize(given, "depth");
  int64_t axis = call.integer("axis", -1);
  Value indices = unsqueeze(cast(call.input(0), ElementType::I64), {axis});
  Value classes = alongAxis(call.emitter().iota(depth), axis, indices.rank());
  Value isHot = equal(where(indices < 0, indices + depth, indices), classes);
  return where(isHot, pick(values, 0, 1), pick(values, 0, 0));
}

} // namespace

ConverterTable generatorConverters() {
  return {
      {"Constant", convertConstant}, {"ConstantOfShape", convertConstantOfShape},
      {"EyeLike", convertEyeLike},   {"OneHot", convertOneHot},
      {"Range", convertRange},
  };
}

} // namespace hotshape::onnx
