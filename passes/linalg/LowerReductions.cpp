// Reductions, the normalisations that are chains of them, and pooling.
#include "passes/fusion/Grouping.h"
#include "passes/linalg/Lowerings.h"
#include "passes/linalg/TopK.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace hotshape {
namespace {

using Scalars = LinalgBuilder::Scalars;
using arith::AtomicRMWKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TypedAttr identityOf(LinalgBuilder &b, AtomicRMWKind kind, Type type) {
  return arith::getIdentityValueAttr(kind, type, b, b.getLoc());
}

Scalars combineWith(LinalgBuilder &b, AtomicRMWKind kind, ValueRange elements) {
  bool picks = kind == AtomicRMWKind::minimumf || kind == AtomicRMWKind::maximumf;
  Value element = picks ? widenExactly(b, elements[0]) : b.widen(elements[0]);
  return {arith::getReductionOp(kind, b, b.getLoc(), elements[1], element)};
}

/// The result has the compute type.
Laid buildReduce(LinalgBuilder &b, const Laid &input, ArrayRef<int64_t> axes, AtomicRMWKind kind) {
  return b.reduce(input, axes, identityOf(b, kind, computeTypeOf(input.elementType())),
                  [&](ValueRange elements) { return combineWith(b, kind, elements); })[0];
}

Laid buildMean(LinalgBuilder &b, const Laid &input, ArrayRef<int64_t> axes, bool isUnsigned) {
  SizeExpr count = 1;
  for (int64_t axis : axes)
    count = count * input.shape[axis];
  bool isFloat = isa<FloatType>(input.elementType());
  Laid sum = buildReduce(b, input, axes, isFloat ? AtomicRMWKind::addf : AtomicRMWKind::addi);
  return b.map(sum, [&](ValueRange total) -> Value {
    Value n =
        arith::IndexCastOp::create(b, b.getI64Type(), b.size(isFloat ? count : max(count, 1)));
    if (isFloat)
      return arith::DivFOp::create(b, total[0], arith::SIToFPOp::create(b, total[0].getType(), n));
    if (isUnsigned)
      return arith::DivUIOp::create(b, total[0], n);
    return arith::DivSIOp::create(b, total[0], n);
  });
}

/// `centre` has size 1 along some axes. The result has the compute type.
Laid subtract(LinalgBuilder &b, const Laid &input, const Laid &centre) {
  return b.map({input, centre.stretched(input.shape)},
               [&](ValueRange x) { return arith::SubFOp::create(b, b.widen(x[0]), x[1]); });
}

Laid square(LinalgBuilder &b, const Laid &input) {
  return b.map(input, [&](ValueRange x) {
    Value element = b.widen(x[0]);
    return arith::MulFOp::create(b, element, element);
  });
}

/// Whether memory ends with an axis that is kept and one of several that are reduced, as it does
/// for a group norm with the channels last.
bool hasGroupsOfChannels(const Laid &input, ArrayRef<int64_t> axes) {
  AxisOrder order = input.order();
  return axes.size() > 1 && order.size() > 2 && llvm::is_contained(axes, order.back()) &&
         !llvm::is_contained(axes, order.end()[-2]) && input.shape[order.back()] != 1;
}

/// Whether each pass of a norm gets a kernel of its own. An image's rows are few and long, and only
/// a kernel with one pass can share a row between blocks.
bool takesKernelsApart(const LinalgBuilder &b, const Laid &input, ArrayRef<int64_t> axes) {
  constexpr int64_t kLongRow = 1 << 13;
  SizeExpr length = 1;
  for (int64_t axis : axes)
    length = length * input.shape[axis];
  return b.chip().isGpu() && !provablyAtMost(length, kLongRow) &&
         (axes.size() > 1 || !llvm::is_contained(axes, input.order().back()));
}

/// The mean and the variance, by way of each channel's own, whose vectors run across the groups.
std::pair<Laid, Laid> findGroupMoments(LinalgBuilder &b, const Laid &input,
                                       ArrayRef<int64_t> axes) {
  int64_t channel = input.order().back();
  auto positions = llvm::filter_to_vector(axes, [&](int64_t axis) { return axis != channel; });
  Laid means = buildMean(b, input, positions, false);
  Laid stored = b.materialize(means);
  Laid centred = subtract(b, input, b.chip().isGpu() ? stored : means);
  Laid within = b.materialize(buildMean(b, square(b, centred), positions, false));
  means = stored;
  Laid mean = buildMean(b, means, channel, false);
  Laid spreads = b.map({within, square(b, subtract(b, means, mean))},
                       [&](ValueRange x) { return arith::AddFOp::create(b, x[0], x[1]); });
  return {mean, buildMean(b, spreads, channel, false)};
}

/// Whether (value, index) beats (best, bestIndex). The order is total, so any grouping agrees.
Value beats(LinalgBuilder &b, ValueRange candidate, ValueRange best, bool greatest, bool last,
            bool isUnsigned) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  Value winsTie = arith::CmpIOp::create(b, last ? I::ugt : I::ult, candidate[1], best[1]);
  Value lhs = greatest ? candidate[0] : best[0], rhs = greatest ? best[0] : candidate[0];
  if (!isa<FloatType>(lhs.getType()))
    return arith::SelectOp::create(
        b, arith::CmpIOp::create(b, I::eq, lhs, rhs), winsTie,
        arith::CmpIOp::create(b, isUnsigned ? I::ugt : I::sgt, lhs, rhs));
  // NaN beats every number, and ties with NaN.
  Value notWorse =
      arith::OrIOp::create(b, arith::CmpFOp::create(b, F::OGE, lhs, rhs),
                           arith::CmpFOp::create(b, F::UNO, candidate[0], candidate[0]));
  Value better = arith::AndIOp::create(b, arith::CmpFOp::create(b, F::UGT, lhs, rhs),
                                       arith::CmpFOp::create(b, F::ORD, best[0], best[0]));
  return arith::OrIOp::create(b, better, arith::AndIOp::create(b, notWorse, winsTie));
}

template <typename Op>
Laid lowerArgExtreme(Op op, const OpContext &context, hs::ReduceKind kind) {
  LinalgBuilder &b = context.builder;
  const Laid &input = context.inputs[0];
  bool last = op.getSelectLastIndex(), unsignedInput = isUnsigned(op.getInput());
  bool fits32 = provablyAtMost(input.shape[op.getAxis()], std::numeric_limits<int32_t>::max());
  Type indexType = b.getIntegerType(fits32 ? 32 : 64);
  // A GPU would wait for the many comparisons that it takes for NaN to win among floats.
  bool takesKeys = b.chip().isGpu() && isa<FloatType>(input.elementType());
  Laid values = b.map(input, [&](ValueRange x) {
    Value element = widenExactly(b, x[0]);
    if (takesKeys && kind == hs::ReduceKind::Min)
      element = arith::NegFOp::create(b, element);
    return takesKeys ? buildOrderKey(b, element, false) : element;
  });
  Type type = values.elementType();
  if (takesKeys)
    kind = hs::ReduceKind::Max;
  Laid positions = b.map(buildIota(b, input.shape, static_cast<int>(op.getAxis())),
                         [&](ValueRange x) { return b.narrow(x[0], indexType); });
  // No key ties with its identity, and a zero there keeps the high half of every index zero.
  TypedAttr identities[] = {identityOf(b, chooseCombiner(kind, type, unsignedInput), type),
                            scalarAttr(indexType, last || takesKeys ? 0 : -1)};
  Laid winner = b.reduce({values, positions}, op.getAxis(), identities, [&](ValueRange x) {
    Value wins =
        beats(b, x.take_front(2), x.take_back(2), kind == hs::ReduceKind::Max, last, unsignedInput);
    return Scalars{arith::SelectOp::create(b, wins, x[0], x[2]),
                   arith::SelectOp::create(b, wins, x[1], x[3])};
  })[1];
  return b.map(winner, [&](ValueRange x) -> Value {
    return fits32 ? arith::ExtUIOp::create(b, b.getI64Type(), x[0]) : x[0];
  });
}

/// Reduces the windows of an input that is already padded.
Laid reduceWindows(hs::PoolOp op, LinalgBuilder &b, const Laid &padded, const SizeList &shape,
                   AtomicRMWKind kind) {
  Laid result{{}, padded.order(), shape, padded.constant && isStatic(shape)};
  SizeList loops = llvm::map_to_vector<4>(result.axes, [&](int axis) { return shape[axis]; });
  llvm::append_range(loops, op.getWindow());
  Subscripted windows = b.subscript(padded, [&](int axis) {
    AffineExpr loop = b.getAffineDimExpr(llvm::find(result.axes, axis) - result.axes.begin());
    if (axis < 2)
      return loop;
    return loop * op.getStrides()[axis - 2] +
           b.getAffineDimExpr(shape.size() + axis - 2) * op.getDilations()[axis - 2];
  });
  TypedAttr identity = identityOf(b, kind, computeTypeOf(padded.elementType()));
  result.tensor = b.reduceLoops(loops, rowMajor(shape.size()), windows, identity,
                                [&](ValueRange x) { return combineWith(b, kind, x); })[0];
  return result;
}

} // namespace

bool isUnsigned(Value hsTensor) {
  Type type = hs::typeOf(hsTensor).getElementType();
  return type.isUnsignedInteger() || type.isInteger(1);
}

AtomicRMWKind chooseCombiner(hs::ReduceKind kind, Type type, bool isUnsigned) {
  bool isFloat = isa<FloatType>(type);
  auto ordered = [&](AtomicRMWKind forFloat, AtomicRMWKind forSigned, AtomicRMWKind forUnsigned) {
    return isFloat ? forFloat : isUnsigned ? forUnsigned : forSigned;
  };
  switch (kind) {
  case hs::ReduceKind::Min:
    return ordered(AtomicRMWKind::minimumf, AtomicRMWKind::mins, AtomicRMWKind::minu);
  case hs::ReduceKind::Max:
    return ordered(AtomicRMWKind::maximumf, AtomicRMWKind::maxs, AtomicRMWKind::maxu);
  case hs::ReduceKind::Prod:
    return isFloat ? AtomicRMWKind::mulf : AtomicRMWKind::muli;
  default:
    return isFloat ? AtomicRMWKind::addf : AtomicRMWKind::addi;
  }
}

Value widenExactly(LinalgBuilder &b, Value element) {
  Type wide = computeTypeOf(element.getType());
  return wide == element.getType() ? element : arith::ExtFOp::create(b, wide, element);
}

Laid narrowTo(LinalgBuilder &b, const Laid &wide, Type type) {
  if (wide.elementType() == type)
    return wide;
  return b.map(wide, [&](ValueRange x) { return b.narrow(x[0], type); });
}

Laid buildSoftmax(LinalgBuilder &b, const Laid &input, int64_t axis, bool log) {
  Type type = computeTypeOf(input.elementType());
  // A NaN reaches the sum anyway, so this maximum need not keep it.
  Laid greatest = b.reduce(input, axis, scalarAttr(type, -kInfinity), [&](ValueRange x) {
    Value element = b.widen(x[0]);
    Value above = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, element, x[1]);
    return Scalars{arith::SelectOp::create(b, above, element, x[1])};
  })[0];
  Laid shifted = subtract(b, input, greatest);
  auto power = [&](ValueRange x) { return math::ExpOp::create(b, x[0]); };
  Laid powers = b.map(shifted, power);
  Laid norm = b.map(buildReduce(b, powers, axis, AtomicRMWKind::addf), [&](ValueRange sum) {
    return log ? math::LogOp::create(b, sum[0]).getResult()
               : arith::DivFOp::create(b, b.scalar(type, 1), sum[0]).getResult();
  });
  // Between two kernels, the powers cost more to store than to compute again.
  if (isOneLongRow(product(greatest.shape), input.shape[axis]))
    powers = b.map(shifted, power);
  return b.map({log ? shifted : powers, norm.stretched(input.shape)}, [&](ValueRange x) {
    return log ? arith::SubFOp::create(b, x[0], x[1]).getResult()
               : arith::MulFOp::create(b, x[0], x[1]).getResult();
  });
}

Laid lower(hs::ReduceOp op, const OpContext &context) {
  LinalgBuilder &b = context.builder;
  Laid input = context.inputs[0];
  bool unsignedInput = isUnsigned(op.getInput());
  if (op.getKind() != hs::ReduceKind::Mean) {
    AtomicRMWKind kind = chooseCombiner(op.getKind(), input.elementType(), unsignedInput);
    return narrowTo(b, buildReduce(b, input, op.getAxes(), kind), context.elementType);
  }
  if (isa<IntegerType>(context.elementType) && !context.elementType.isInteger(64))
    input = b.map(input, [&](ValueRange x) {
      return unsignedInput ? arith::ExtUIOp::create(b, b.getI64Type(), x[0]).getResult()
                           : arith::ExtSIOp::create(b, b.getI64Type(), x[0]).getResult();
    });
  return narrowTo(b, buildMean(b, input, op.getAxes(), unsignedInput), context.elementType);
}

Laid lower(hs::ArgMaxOp op, const OpContext &context) {
  return lowerArgExtreme(op, context, hs::ReduceKind::Max);
}

Laid lower(hs::ArgMinOp op, const OpContext &context) {
  return lowerArgExtreme(op, context, hs::ReduceKind::Min);
}

Laid lower(hs::SoftmaxOp op, const OpContext &context) {
  LinalgBuilder &b = context.builder;
  return narrowTo(b, buildSoftmax(b, context.inputs[0], op.getAxis(), op.getLog()),
                  context.elementType);
}

Laid lower(hs::NormalizeOp op, const OpContext &context) {
  LinalgBuilder &b = context.builder;
  Laid centred = context.inputs[0], scale;
  auto scaleFor = [&](const Laid &variance) {
    return b.map(variance, [&](ValueRange x) {
      Value epsilon = b.scalar(x[0].getType(), op.getEpsilon());
      return math::RsqrtOp::create(b, arith::AddFOp::create(b, x[0], epsilon));
    });
  };
  bool isLayer = op.getKind() == hs::NormalizeKind::Layer;
  bool isApart = takesKernelsApart(b, centred, op.getAxes());
  auto meanOf = [&](const Laid &terms) {
    Laid mean = buildMean(b, terms, op.getAxes(), false);
    return isApart ? b.materialize(mean) : mean;
  };
  if (isLayer && (isApart || !b.chip().isGpu()) && hasGroupsOfChannels(centred, op.getAxes())) {
    auto [mean, variance] = findGroupMoments(b, centred, op.getAxes());
    auto forEachChannel = [&, channel = centred.order().back()](Laid ofGroups) {
      SizeList shape = ofGroups.shape;
      shape[channel] = context.shape[channel];
      AxisOrder order = ofGroups.axes;
      llvm::erase(order, Laid::kUnit);
      order.push_back(channel);
      return b.materialize(b.copy(ofGroups.stretched(shape), order));
    };
    centred = subtract(b, centred, forEachChannel(mean));
    scale = forEachChannel(scaleFor(variance));
  } else {
    if (isLayer)
      centred = subtract(b, centred, meanOf(centred));
    scale = scaleFor(meanOf(square(b, centred)));
  }
  return b.map({centred, scale.stretched(context.shape)}, [&](ValueRange x) {
    return b.narrow(arith::MulFOp::create(b, b.widen(x[0]), x[1]), context.elementType);
  });
}

Laid lower(hs::PoolOp op, const OpContext &context) {
  LinalgBuilder &b = context.builder;
  const Laid &input = context.inputs[0];
  size_t rank = input.shape.size(), spatial = rank - 2;
  SizeList pads = context.sizes(op.getPads()), none(rank, 0), before = none, after = none,
           overhang = none;
  for (size_t axis = 2; axis < rank; ++axis) {
    before[axis] = pads[axis - 2];
    after[axis] = pads[spatial + axis - 2];
    if (op.getCeilMode())
      overhang[axis] = op.getStrides()[axis - 2] - 1;
  }
  auto padded = [&](const Laid &source, TypedAttr inside, TypedAttr outside) {
    return b.pad(b.pad(source, before, after, inside), none, overhang, outside);
  };
  if (op.getKind() == hs::PoolKind::Max) {
    AtomicRMWKind kind =
        chooseCombiner(hs::ReduceKind::Max, context.elementType, isUnsigned(op.getInput()));
    TypedAttr least = identityOf(b, kind, context.elementType);
    return narrowTo(b, reduceWindows(op, b, padded(input, least, least), context.shape, kind),
                    context.elementType);
  }
  // The divisor is the same sum over ones.
  Type wide = computeTypeOf(context.elementType);
  SizeList plane = input.shape, resultPlane = context.shape;
  plane[0] = plane[1] = resultPlane[0] = resultPlane[1] = 1;
  Laid ones = padded(b.splat(plane, scalarAttr(wide, 1)),
                     scalarAttr(wide, op.getCountIncludePad() ? 1 : 0), scalarAttr(wide, 0));
  Laid counts = ones.axes.empty()
                    ? b.splat(resultPlane, scalarAttr(wide, llvm::product_of(op.getWindow())))
                    : reduceWindows(op, b, ones, resultPlane, AtomicRMWKind::addf);
  TypedAttr zero = scalarAttr(context.elementType, 0);
  Laid sums = reduceWindows(op, b, padded(input, zero, zero), context.shape, AtomicRMWKind::addf);
  return b.map({sums, counts.stretched(context.shape)}, [&](ValueRange x) {
    return b.narrow(arith::DivFOp::create(b, x[0], x[1]), context.elementType);
  });
}

} // namespace hotshape
