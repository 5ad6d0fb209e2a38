// The trigonometric functions, their inverses, and the remainder.
#include "passes/backend/MathFunctions.h"
#include "passes/backend/Polynomial.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using std::numbers::pi;

namespace hotshape::backend {
namespace {

using State = SmallVector<Lanes>;

/// 2/pi, 52 bits at a time, far enough for the largest double.
constexpr std::array<int64_t, 23> kTwoOverPi = {
    0xA2F9836E4E441, 0x529FC2757D1F5, 0x34DDC0DB62959, 0x93C439041FE51, 0x63ABDEBBC561B,
    0x7246E3A424DD2, 0xE006492EEA09D, 0x1921CFE1DEB1C, 0xB129A73EE8823, 0x5F52EBB4484E9,
    0x9C7026B45F7E4, 0x13991D6398353, 0x39F49C845F8BB, 0xDF9283B1FF897, 0xFFDE05980FEF2,
    0xF118B5A0A6D1F, 0x6D367ECF27CB0, 0x9B74F463F669E, 0x5FEA2D7527BAC, 0x7EBE5F17B3D07,
    0x39F78A5292EA6, 0xBFB5FB11F8D5D, 0x0856033046FC7};

SmallVector<Value> valuesOf(const State &state) {
  return llvm::map_to_vector(state, [](Lanes lanes) { return lanes.value(); });
}

State stateOf(Emitter &emitter, ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return Lanes(emitter, value); });
}

/// Repeats `step` while `condition` holds in any lane.
State loop(const State &initial, function_ref<Lanes(const State &)> condition,
           function_ref<State(const State &)> step) {
  Emitter &emitter = initial.front().emitter();
  ImplicitLocOpBuilder &builder = emitter.builder;
  SmallVector<Value> values = valuesOf(initial);
  auto op = scf::WhileOp::create(
      builder, ValueRange(values).getTypes(), values,
      [&](OpBuilder &, Location, ValueRange state) {
        scf::ConditionOp::create(builder, anyLane(condition(stateOf(emitter, state))).value(),
                                 state);
      },
      [&](OpBuilder &, Location, ValueRange state) {
        scf::YieldOp::create(builder, valuesOf(step(stateOf(emitter, state))));
      });
  return stateOf(emitter, op.getResults());
}

Lanes addressOfTwoOverPi(Emitter &emitter) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  constexpr StringLiteral kName = "two_over_pi";
  constexpr unsigned kGpuConstantSpace = 4;
  Operation *function = emitter.entry->getParentOp();
  auto table =
      SymbolTable::lookupNearestSymbolFrom<LLVM::GlobalOp>(function, builder.getStringAttr(kName));
  if (!table) {
    auto pieces = llvm::map_to_vector(
        kTwoOverPi, [](int64_t piece) { return std::ldexp(static_cast<double>(piece), -52); });
    Type f64 = builder.getF64Type();
    auto value =
        DenseElementsAttr::get(RankedTensorType::get({kTwoOverPi.size()}, f64), ArrayRef(pieces));
    OpBuilder outside(function);
    table = LLVM::GlobalOp::create(
        outside, builder.getLoc(), LLVM::LLVMArrayType::get(f64, pieces.size()), true,
        LLVM::Linkage::Internal, kName, value, 8, emitter.chip.isGpu() ? kGpuConstantSpace : 0);
  }
  return {emitter, LLVM::AddressOfOp::create(builder, table)};
}

Lanes loadForAllLanes(Lanes address, Lanes like) {
  Lanes scalar = like.emit<LLVM::LoadOp>(like.element(), address.value());
  if (!isa<VectorType>(like.value().getType()))
    return scalar;
  Emitter &emitter = like.emitter();
  Value first = emitter.constant(emitter.builder.getI32IntegerAttr(0));
  Value vector = like.emit<LLVM::InsertElementOp>(like.value(), scalar.value(), first).value();
  return like.emit<LLVM::ShuffleVectorOp>(vector, vector, SmallVector<int32_t>(like.count(), 0));
}

/// An angle as a whole number of quarter turns, and a remainder within an eighth of a turn.
struct Angle {
  Lanes quarters, remainder;
};

/// Payne and Hanek's method in floats: each piece of 2/pi gives an exact product, whose whole turns
/// are dropped. It takes no step if all lanes are zero.
Angle reduceHugeAngle(Lanes angle) {
  Emitter &emitter = angle.emitter();
  Type f64 = emitter.builder.getF64Type();
  Lanes wide = angle.toFloat(f64), zero = wide.real(0);
  auto step = [&](const State &state) -> State {
    Lanes scaled = state[0], address = state[1], quarters = state[2];
    Pair fraction{state[3], state[4]};
    Pair product = exactProduct(scaled, loadForAllLanes(address, scaled));
    for (Lanes term : {product.high, product.low}) {
      Pair sum = exactSum(fraction.high, mulAdd(roundEven(term * 0.25), -4.0, term));
      Lanes whole = roundEven(sum.high);
      quarters = quarters + whole;
      fraction = exactSum(sum.high - whole, sum.low + fraction.low);
    }
    Lanes next = address.emit<LLVM::GEPOp>(address.value().getType(), f64, address.value(),
                                           ArrayRef<LLVM::GEPArg>{1});
    return {scaled * 0x1p-52, next, quarters, fraction.high, fraction.low};
  };
  State last = loop(
      {wide, addressOfTwoOverPi(emitter), zero, zero, zero},
      [](const State &state) { return state[0] > 0x1p-125; }, step);
  return {last[2].toFloat(angle.element()), (last[3] * (pi / 2)).toFloat(angle.element())};
}

/// For an angle that is not negative. `quarters` holds integers, of which the low bits count.
Angle reduceAngle(Lanes angle) {
  using Parts = std::array<double, 3>;
  constexpr Parts kQuarterF32 = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
  constexpr Parts kQuarterF64 = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                 -0x1.f1976b7ed8fbcp-110};
  Lanes quarters = roundEven(angle * (2 / pi)), remainder = angle;
  for (double part : angle.isDouble() ? kQuarterF64 : kQuarterF32)
    remainder = fma(quarters, -part, remainder);
  Lanes isHuge = (angle > (angle.isDouble() ? 0x1p40 : 0x1p17)) & (angle < kInfinity);
  Angle huge = reduceHugeAngle(select(isHuge, angle, angle.real(0)));
  quarters = select(isHuge, huge.quarters, quarters) + (angle.isDouble() ? 0x1.8p52 : 0x1.8p23);
  return {quarters.bits(), select(isHuge, huge.remainder, remainder)};
}

constexpr double kLargestRemainder = 0.81;

Lanes sinOfRemainder(Lanes r) {
  static const Polynomial kSin = Polynomial::forOdd(sinl, kLargestRemainder, {3, 6});
  return r * kSin(r * r);
}

Lanes cosOfRemainder(Lanes r) {
  static const Polynomial kCos([](long double z) { return std::cos(std::sqrt(z)); }, 0,
                               kLargestRemainder * kLargestRemainder, {4, 7});
  return kCos(r * r);
}

Lanes sinOf(Angle angle) {
  Lanes magnitude = select(hasBit(angle.quarters, 1), cosOfRemainder(angle.remainder),
                           sinOfRemainder(angle.remainder));
  return select(hasBit(angle.quarters, 2), -magnitude, magnitude);
}

Lanes timesSign(Lanes value, Lanes x) { return value * copySign(x.real(1), x); }

/// The angle of the point (x, y), where neither is negative and the larger is not tiny.
Lanes angleOf(Lanes x, Lanes y) {
  static const Polynomial kAtan = Polynomial::forOdd(atanl, 1, {8, 20});
  Lanes isSteep = y > x;
  Lanes slope = select(isSteep, x, y) / select(isSteep, y, x);
  Lanes angle = slope * kAtan(slope * slope);
  return select(isSteep, x.real(pi / 2) - angle, angle);
}

Lanes otherSideOfUnitTriangle(Lanes x) { return sqrt((x.real(1) - x) * (x + 1.0)); }

} // namespace

Lanes sin(Lanes x) { return timesSign(sinOf(reduceAngle(abs(x))), x); }

Lanes cos(Lanes x) {
  auto [quarters, remainder] = reduceAngle(abs(x));
  return sinOf({quarters + quarters.integer(1), remainder});
}

Lanes tan(Lanes x) {
  auto [quarters, remainder] = reduceAngle(abs(x));
  Lanes sine = sinOfRemainder(remainder), cosine = cosOfRemainder(remainder);
  Lanes isOdd = hasBit(quarters, 1);
  return timesSign(select(isOdd, -cosine, sine) / select(isOdd, sine, cosine), x);
}

Lanes atan(Lanes x) { return copySign(angleOf(x.real(1), abs(x)), x); }

Lanes asin(Lanes x) { return copySign(angleOf(otherSideOfUnitTriangle(x), abs(x)), x); }

Lanes acos(Lanes x) {
  Lanes angle = angleOf(abs(x), otherSideOfUnitTriangle(x));
  return select(x < 0.0, x.real(pi) - angle, angle);
}

Lanes fmod(Lanes x, Lanes y) {
  double leap = x.isDouble() ? 0x1p48 : 0x1p20;
  Lanes divisor = abs(y);
  Lanes isDefined = (abs(x) < kInfinity) & (divisor > 0.0);
  Lanes dividend = select(isDefined, abs(x), x.real(kNan));
  // Long division: the divisor is scaled up until a quotient is exact, and then steps back down.
  auto isTooSmall = [&](const State &state) { return state[0] * leap < dividend; };
  Lanes scaled = loop({divisor}, isTooSmall, [&](const State &state) -> State {
    return {select(isTooSmall(state), state[0] * leap, state[0])};
  })[0];
  auto isUnfinished = [&](const State &state) {
    return compare(LLVM::FCmpPredicate::oge, state[0], divisor);
  };
  Lanes remainder = loop({dividend, scaled}, isUnfinished, [&](const State &state) -> State {
    Lanes rest = fma(-floor(state[0] / state[1]), state[1], state[0]);
    rest = select(rest < 0.0, rest + state[1], rest);
    return {select(isUnfinished(state), rest, state[0]), atLeast(state[1] * (1 / leap), divisor)};
  })[0];
  return copySign(remainder, x);
}

} // namespace hotshape::backend
