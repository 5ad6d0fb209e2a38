// Every expansion against the C library in long double, through the real code generator. The
// GPUs' forms run on the wave simulator.
#include "core/Numbers.h"
#include "jit/codegen/HostCode.h"
#include "test/codegen/LoweredKernel.h"

#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>
#include <random>

namespace hotshape::test {
namespace {

using Real = long double;
constexpr size_t kCount = 1 << 14;

struct Function {
  std::string name;
  /// Computes `%r` from `%a` and `%b`; `{0}` is their type.
  std::string body;
  std::function<Real(Real, Real)> exact;
  double ulpInF32, ulpInF64;
};

Function unary(const std::string &name, Real (*exact)(Real), double ulpInF32, double ulpInF64) {
  return {name, "%r = math." + name + " %a : {0}", [=](Real a, Real) { return exact(a); }, ulpInF32,
          ulpInF64};
}

Function withConstant(const std::string &name, const std::string &op, const std::string &constant,
                      std::function<Real(Real, Real)> exact, double ulp) {
  return {name, "%c = arith.constant dense<" + constant + "> : {0}\n%r = " + op + " %a, %c : {0}",
          std::move(exact), ulp, ulp};
}

Real maximum(Real a, Real b) { return std::isnan(a) || a > b ? a : b; }

/// 8 ulp of f32 are at most 1e-6 of the value.
const std::vector<Function> kFunctions = {
    unary("exp", expl, 4, 2),
    unary("exp2", exp2l, 4, 2),
    unary("erf", erfl, 8, 3),
    unary("tanh", tanhl, 8, 4),
    unary("expm1", expm1l, 3, 3),
    unary("log", logl, 2, 2),
    unary("log1p", log1pl, 2, 2),
    unary("sin", sinl, 3, 3),
    unary("cos", cosl, 3, 3),
    unary("tan", tanl, 4, 4),
    unary("asin", asinl, 4, 4),
    unary("acos", acosl, 4, 4),
    unary("atan", atanl, 3, 3),
    unary("sinh", sinhl, 3, 3),
    unary("cosh", coshl, 3, 3),
    unary("asinh", asinhl, 3, 3),
    unary("acosh", acoshl, 3, 3),
    unary("atanh", atanhl, 3, 3),
    unary("sqrt", sqrtl, 0.501, 0.501),
    unary(
        "rsqrt", [](Real a) { return 1 / sqrtl(a); }, 2, 2),
    unary("floor", floorl, 0, 0),
    unary("ceil", ceill, 0, 0),
    unary("roundeven", nearbyintl, 0, 0),
    unary("trunc", truncl, 0, 0),
    unary("absf", fabsl, 0, 0),
    {"powf", "%r = math.powf %a, %b : {0}", powl, 3, 3},
    {"remf", "%r = arith.remf %a, %b : {0}", fmodl, 0, 0},
    {"copysign", "%r = math.copysign %a, %b : {0}", copysignl, 0, 0},
    {"fma", "%r = math.fma %a, %b, %a : {0}", [](Real a, Real b) { return fmal(a, b, a); }, 0.501,
     0.501},
    {"divf", "%r = arith.divf %a, %b : {0}", std::divides(), 0.501, 0.501},
    {"maximumf", "%r = arith.maximumf %a, %b : {0}", maximum, 0, 0},
    {"minimumf", "%r = arith.minimumf %a, %b : {0}",
     [](Real a, Real b) { return -maximum(-a, -b); }, 0, 0},
    {"isnan", "%c = math.isnan %a : {0}\n%r = arith.uitofp %c : {1} to {0}",
     [](Real a, Real) { return Real(std::isnan(a)); }, 0, 0},
    {"isinf", "%c = math.isinf %a : {0}\n%r = arith.uitofp %c : {1} to {0}",
     [](Real a, Real) { return Real(std::isinf(a)); }, 0, 0},
    withConstant(
        "relu", "arith.maximumf", "0.0", [](Real a, Real) { return maximum(a, 0); }, 0),
    withConstant(
        "cube", "math.powf", "3.0", [](Real a, Real) { return a * a * a; }, 2),
    withConstant("third", "arith.divf", "3.0", [](Real a, Real) { return a / 3; }, 0.501)};

/// All pairs of special values, and then numbers at several scales and with any bits.
template <typename T>
std::pair<std::vector<T>, std::vector<T>> makeInputs() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> special = {0, 0.5, 1, 2, 3, 88.7, 89.4, 103.5, 709.7, 710.4, 744.4, 1e9};
  special.insert(special.end(), {Limits::infinity(), Limits::quiet_NaN(), Limits::denorm_min(),
                                 Limits::min(), Limits::max(), 1 + Limits::epsilon(),
                                 1 - Limits::epsilon(), std::numbers::pi_v<T>});
  // The numbers that come closest to a multiple of pi/2.
  special.push_back(sizeof(T) == 4 ? 0x1.f37c8ap+95 : 0x1.6ac5b262ca1ffp+849);
  for (size_t i = special.size(); i-- > 0;)
    special.push_back(-special[i]);
  std::vector<T> a, b;
  for (T first : special)
    for (T second : special)
      a.push_back(first), b.push_back(second);
  std::mt19937_64 random(1);
  auto draw = [&]() -> T {
    constexpr std::array kScales = {1e-3, 1.0, 2.0, 9.0, 110.0, 2500.0, 2e5};
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    if (random() % 4 == 0)
      return std::bit_cast<T>(static_cast<Bits>(random()));
    return std::uniform_real_distribution<T>(-1, 1)(random) * kScales[random() % kScales.size()];
  };
  while (a.size() < kCount)
    a.push_back(draw()), b.push_back(draw());
  return {a, b};
}

/// Loads `%a` and `%b` at `%i`, and stores `%r` there.
std::string elementwise(const std::string &body, const std::string &pointer,
                        const std::string &element, int lanes) {
  return llvm::formatv(false,
                       (R"(
      %fromX = llvm.getelementptr %x[%i] : ({2}, i64) -> {2}, {0}
      %fromY = llvm.getelementptr %y[%i] : ({2}, i64) -> {2}, {0}
      %to = llvm.getelementptr %out[%i] : ({2}, i64) -> {2}, {0}
      %a = llvm.load %fromX {3} : {2} -> {0}
      %b = llvm.load %fromY {3} : {2} -> {0}
      )" + body + "\nllvm.store %r, %to {3} : {0}, {2}\n")
                           .c_str(),
                       llvm::formatv("vector<{0}x{1}>", lanes, element).str(),
                       llvm::formatv("vector<{0}xi1>", lanes).str(), pointer, "{alignment = 4}");
}

template <typename T>
std::vector<T> evaluate(const std::string &body, const Chip &chip, const std::vector<T> &a,
                        const std::vector<T> &b) {
  std::string element = sizeof(T) == 4 ? "f32" : "f64";
  int lanes = chip.vectorBytes / sizeof(T);
  std::vector<T> result(a.size());
  if (chip.isGpu()) {
    std::string text = gpuKernel(R"(
      %threads = arith.constant 64 : index
      %first = arith.muli %blockIndex, %threads : index
      %global = arith.addi %first, %threadIndex : index
      %i = arith.index_cast %global : index to i64)" +
                                 elementwise(body, "!llvm.ptr<1>", element, lanes));
    simulate(text, chip, {.blocks = std::ssize(a) / lanes / 64}, a, b, result);
    return result;
  }
  std::array<const void *, 3> slots = {a.data(), b.data(), result.data()};
  std::string text = R"(
    func.func @kernel(%slots: !llvm.ptr, %first: i64, %end: i64, %local: !llvm.ptr) {
      %all = llvm.load %slots : !llvm.ptr -> !llvm.array<3 x ptr>
      %x = llvm.extractvalue %all[0] : !llvm.array<3 x ptr>
      %y = llvm.extractvalue %all[1] : !llvm.array<3 x ptr>
      %out = llvm.extractvalue %all[2] : !llvm.array<3 x ptr>
      %one = arith.constant 1 : i64
      scf.for %i = %first to %end step %one : i64 {)" +
                     elementwise(body, "!llvm.ptr", element, lanes) + "}\nreturn\n}";
  KernelCode code = generateCode(*lowerKernel(text, chip), chip);
  HostCode(*code.bytes, code.entry)
      .kernel()(reinterpret_cast<const uint64_t *>(slots.data()), 0, a.size() / lanes, nullptr);
  return result;
}

template <typename T>
double errorInUlp(T found, Real exact, bool signOfZeroCounts) {
  using Limits = std::numeric_limits<T>;
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (std::isnan(exact) || std::isnan(found))
    return std::isnan(exact) && std::isnan(found) ? 0 : kWrong;
  if (std::signbit(found) != std::signbit(exact) && (exact != 0 || signOfZeroCounts))
    return kWrong;
  if (found == static_cast<T>(exact) && (std::isinf(found) || found == 0))
    return 0;
  int exponent = std::max(exact == 0 ? INT_MIN : std::ilogb(exact), Limits::min_exponent - 1);
  return std::abs(found - exact) / std::ldexp(Real(Limits::epsilon()), exponent);
}

std::vector<const Chip *> runnableChips() {
  std::vector<const Chip *> chips = {&findChip("gfx942")};
  for (const Chip &chip : allChips())
    if (!chip.isGpu() && chip.vectorBytes <= hostChip().vectorBytes)
      chips.push_back(&chip);
  return chips;
}

template <typename T>
void checkAccuracy(const Function &function, double allowedUlp) {
  static const auto [a, b] = makeInputs<T>();
  std::vector<Real> exact(kCount);
  std::ranges::transform(a, b, exact.begin(), function.exact);
  bool signOfZeroCounts = function.body.find("imumf") == std::string::npos;
  for (const Chip *chip : runnableChips()) {
    std::vector<T> found = evaluate(function.body, *chip, a, b);
    std::pair<double, size_t> worst;
    for (size_t i = 0; i < kCount; ++i)
      worst = std::max(worst, {errorInUlp(found[i], exact[i], signOfZeroCounts), i});
    auto [error, i] = worst;
    EXPECT_LE(error, allowedUlp) << std::setprecision(17) << chip->name << " f" << sizeof(T) * 8
                                 << ": (" << a[i] << ", " << b[i] << ") gives " << found[i]
                                 << " for " << exact[i];
  }
}

class MathAccuracy : public testing::TestWithParam<size_t> {};

TEST_P(MathAccuracy, IsWithinItsBound) {
  const Function &function = kFunctions[GetParam()];
  checkAccuracy<float>(function, function.ulpInF32);
  checkAccuracy<double>(function, function.ulpInF64);
}

INSTANTIATE_TEST_SUITE_P(, MathAccuracy, testing::Range<size_t>(0, kFunctions.size()),
                         [](const auto &info) { return kFunctions[info.param].name; });

TEST(Math, SaturatesExactly) {
  std::vector<float> x(kCount);
  for (size_t i = 0; i < kCount; ++i)
    x[i] = -20.0F * i / kCount;
  for (const Chip *chip : runnableChips()) {
    for (std::string name : {"erf", "tanh"}) {
      std::vector<float> y = evaluate("%r = math." + name + " %a : {0}", *chip, x, x);
      EXPECT_EQ(std::ranges::min(y), -1) << name;
      EXPECT_EQ(std::ranges::max(std::span(y).subspan(kCount / 2)), -1) << name;
    }
  }
}

TEST(Math, NarrowFloatsRoundToNearestEven) {
  auto [x, y] = makeInputs<float>();
  x.back() = 1 + 0x1p-8F, x.front() = 1 + 0x3p-11F;
  for (const Chip *chip : runnableChips()) {
    for (std::string type : {"bf16", "f16"}) {
      std::string narrow = llvm::formatv("vector<{0}x{1}>", chip->vectorBytes / 4, type);
      std::vector<float> found = evaluate("%n = arith.truncf %a : {0} to " + narrow +
                                              "\n%r = arith.extf %n : " + narrow + " to {0}",
                                          *chip, x, y);
      for (size_t i = 0; i < kCount; ++i) {
        float exact =
            type == "f16" ? halfToFloat(doubleToHalf(x[i])) : bfloatToFloat(floatToBfloat(x[i]));
        ASSERT_EQ(errorInUlp(found[i], exact, true), 0) << chip->name << " " << type << " " << x[i];
      }
    }
  }
}

} // namespace
} // namespace hotshape::test
