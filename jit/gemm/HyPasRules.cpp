#include "jit/gemm/HyPasRules.h"

#include "core/Numbers.h"

#include <numeric>

namespace hotshape {
namespace {

using std::to_string;

/// The rules for A or for B.
class SideRules {
public:
  SideRules(const HyPas &whole, const GemmGeometry &geometry, bool isA)
      : keys_(isA ? whole.a : whole.b), name_(isA ? "A" : "B"),
        layout_(geometry.layout(isA ? GemmMatrix::A : GemmMatrix::B)), isA_(isA),
        tile_(measureSides(whole)[isA ? 0 : 1].tile), depth_(whole.common.at("UNR")),
        threads_(whole.common.at("MAC")), extent_(isA ? geometry.m : geometry.n), k_(geometry.k) {}

  int64_t sharedElements() const { return depth_ * (tile_ + keys_.at("PAD") * keys_.at("VEW")); }

  int64_t scratchElements() const {
    if (keys_.at("WOS") == 0)
      return 0;
    return keys_.at("WOS") == 1 ? checkedMul(copiedLeading(), layout_.lines)
                                : checkedMul(roundUp(extent_, tile_), k_);
  }

  std::string findBroken() const {
    constexpr int64_t kRepackingThreads = 64;
    for (int64_t sharers : {threads_, keys_.at("WOS") == 2 ? kRepackingThreads : 1})
      if (tile_ * depth_ % sharers != 0)
        return "loads must be shared evenly, but " + to_string(sharers) +
               (sharers == threads_ ? " threads (MAC)" : " threads (WOS2)") + " do not divide " +
               name_ + "'s " + to_string(tile_) + " x " + to_string(depth_) + " elements";
    std::string fault = keys_.at("VEW") > 1 ? findVectorFault() : "";
    if (fault.empty())
      return fault;
    return "vectors must be contiguous and whole, but " + name_ + " has VEW" +
           to_string(keys_.at("VEW")) + " and " + fault;
  }

private:
  int64_t copiedLeading() const {
    constexpr int64_t kPeriod = 16;
    return layout_.length + ((isA_ ? 3 : 6) + kPeriod - layout_.length % kPeriod) % kPeriod;
  }

  std::string findVectorFault() const {
    int64_t width = keys_.at("VEW"), copy = keys_.at("WOS"), loads = tile_ * depth_ / threads_;
    if (copy != 2 && layout_.isRowMajor == isA_)
      return "is contiguous along k";
    int64_t across =
        keys_.at("PLU") == 0 ? std::gcd(tile_, loads) : loads / std::gcd(depth_, loads);
    int64_t stride = copy == 2 ? tile_ : copy == 1 ? copiedLeading() : layout_.leadingDimension;
    int64_t step = keys_.at("LIW") == 1 ? depth_ / (loads / across) : 1;
    if (keys_.at("MIC") % width != 0)
      return "MIC" + to_string(keys_.at("MIC"));
    if (across % width != 0)
      return "a thread loads " + to_string(across) + " of its elements side by side";
    return stride * step % width != 0 ? "the stride " + to_string(stride) + " along k" : "";
  }

  const std::map<std::string, int> &keys_;
  std::string name_;
  MatrixLayout layout_;
  bool isA_;
  int64_t tile_, depth_, threads_, extent_, k_;
};

} // namespace

std::array<HyPasSide, 2> measureSides(const HyPas &whole) {
  constexpr int kSquare = 10;
  int threads = whole.common.at("MAC");
  int exponent = (std::bit_width(threads - 1U) + 1) / 2 + kSquare - whole.common.at("SKW");
  if (exponent < 0 || threads % (1 << exponent) != 0)
    return {};
  int alongA = 1 << exponent, alongB = threads / alongA;
  return {{{alongA, alongA * whole.a.at("MIC")}, {alongB, alongB * whole.b.at("MIC")}}};
}

std::string findBrokenRule(const HyPas &whole, const GemmGeometry &geometry, const Chip &chip) {
  auto common = [&](const char *key) { return whole.common.at(key); };
  auto shown = [&](const char *key) { return key + to_string(common(key)); };
  if (measureSides(whole)[0].threads == 0)
    return "there is no grid of threads with " + shown("MAC") + " and " + shown("SKW");
  SideRules a(whole, geometry, true), b(whole, geometry, false);
  std::string broken = a.findBroken(), brokenInB = b.findBroken();
  if (!broken.empty() || !brokenInB.empty())
    return broken + (broken.empty() || brokenInB.empty() ? "" : "; ") + brokenInB;
  if (int64_t needed = checkedAdd(a.scratchElements(), b.scratchElements());
      needed > geometry.workspace)
    return "WOS needs " + to_string(needed) + " elements of scratch, but the geometry has ws" +
           to_string(geometry.workspace);
  if (common("UFO") == 1 && geometry.k <= common("UNR"))
    return "UFO1 needs k to exceed " + shown("UNR") + ", but it is " + to_string(geometry.k);
  if (common("GAL") == 3 && common("ICE") > common("NAW"))
    return "GAL3 has bands of width 0, since " + shown("ICE") + " exceeds " + shown("NAW");
  auto bytes = static_cast<int64_t>(std::max(byteSize(geometry.type), sizeof(float))) *
               (a.sharedElements() + b.sharedElements());
  if (chip.isGpu() && bytes >= chip.sharedBytes)
    return "a block needs " + to_string(bytes) + " bytes of LDS, and must need less than the " +
           to_string(chip.sharedBytes) + " of " + chip.name;
  return "";
}

} // namespace hotshape
