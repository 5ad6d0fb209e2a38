#include "jit/tuning/Neighbours.h"

#include "core/Heuristics.h"
#include "core/Numbers.h"

namespace hotshape {
namespace {

using S = Schedule;
using Field = int S::*;

/// A field that must be a multiple of `unit` and that is of no use beyond `extent`.
struct Multiple {
  Field field;
  int64_t unit, extent;
};

/// Of a contraction on a GPU.
enum PipelineMove : uint8_t {
  kInstruction,
  kProducers,
  kBlocks,
  kTeams,
  kCluster,
  kStore,
  kStages,
  kSplit,
  kPipelineMoves
};

class Walk {
public:
  Walk(S start, const ScheduleRequest &request, std::mt19937_64 &random)
      : s_(std::move(start)), request_(request), chip_(request.chip), random_(random),
        isContraction_(request.problem.skeleton == Skeleton::Contract),
        alongK_(request.trait(traits::kAlongK).value != 0) {}

  std::optional<S> take() {
    constexpr int kMostSteps = 8;
    int steps = 0;
    do
      step();
    while (++steps < kMostSteps && toss());
    return isWorthTrying() ? std::optional(s_) : std::nullopt;
  }

private:
  bool toss() { return random_() % 2 == 0; }

  const MatrixInstruction *instruction() const { return chip_.findInstruction(s_.instruction); }

  /// Inner ones come first, since the units of the outer ones depend on them.
  std::vector<Multiple> multiples() const {
    int64_t m = request_.m.value, n = request_.n.value, k = request_.k.value, lanes = s_.vector;
    const MatrixInstruction *unit = instruction();
    if (isContraction_ && chip_.isGpu())
      return {{&S::tileM, s_.unitsM * (unit ? unit->m : 1), m},
              {&S::tileN, s_.unitsN * (unit ? unit->n : 1), n},
              {&S::tileK, unit ? unit->k : 4, k}};
    if (s_.instruction == kFmaSparse)
      return {{&S::tileM, 1, m}, {&S::tileK, lanes, 64}};
    if (isContraction_) {
      if (s_.instruction == kFmaAlongM)
        std::swap(m, n);
      // A packed weight fixes the width of the register tile.
      bool isAlongK = s_.instruction == kFmaAlongK;
      bool isFixed = s_.instruction == "fma" && request_.trait(traits::kPacked).value != 0;
      return {{&S::registerM, 1, m},
              {&S::registerN,
               isFixed    ? s_.registerN
               : isAlongK ? 1
                          : lanes,
               isFixed ? 1 : n},
              {&S::tileM, s_.registerM, m},
              {&S::tileN, s_.registerN, n},
              {&S::tileK, isAlongK ? lanes : 1, k}};
    }
    if (chip_.isGpu() && alongK_)
      return {{&S::tileM, s_.unitsM, m}, {&S::tileK, s_.unitsK * lanes, k}};
    if (chip_.isGpu()) {
      constexpr int64_t kMostPlaces = 8;
      std::vector<Multiple> sizes = {{&S::tileN, s_.unitsN * lanes, m * n},
                                     {&S::tileK, s_.unitsK, k}};
      if (int64_t row = request_.trait(traits::kSlidingRow).value; row > 1)
        sizes.push_back({&S::registerM, 1, std::min(row, kMostPlaces)});
      return sizes;
    }
    if (alongK_)
      return {{&S::tileM, 1, m}, {&S::tileK, lanes, k}};
    return {{&S::registerN, lanes, n},
            {&S::tileN, s_.registerN, n},
            {&S::tileM, 1, m},
            {&S::tileK, 1, k}};
  }

  /// Fields that double or halve together.
  std::vector<std::vector<Field>> scalings() const {
    if (!chip_.isGpu() && isContraction_)
      return {{&S::splitK}, {&S::stages}, {&S::bandM}};
    if (!chip_.isGpu())
      return {{&S::splitK}, {&S::stages}};
    if (isContraction_)
      return {{&S::unitsM}, {&S::unitsN}, {&S::unitsM, &S::tileM}, {&S::unitsN, &S::tileN},
              {&S::splitK}, {&S::bandM},  {&S::tileM, &S::tileN}};
    Field units = alongK_ ? &S::unitsM : &S::unitsN, tile = alongK_ ? &S::tileM : &S::tileN;
    return {{&S::unitsK}, {&S::unitsK, &S::tileK}, {units}, {units, tile}, {&S::splitK},
            {&S::vector}};
  }

  void step() {
    std::vector<Multiple> sizes = multiples();
    std::vector<std::vector<Field>> groups = scalings();
    size_t others = isContraction_ && chip_.isGpu() ? kPipelineMoves : 0;
    size_t move = random_() % (sizes.size() + groups.size() + others);
    if (move < sizes.size()) {
      resize(sizes[move]);
    } else if ((move -= sizes.size()) < groups.size()) {
      bool grows = toss();
      for (Field field : groups[move])
        s_.*field = grows ? s_.*field * 2 : std::max(s_.*field / 2, 1);
    } else {
      changePipeline(static_cast<PipelineMove>(move - groups.size()));
    }
    if (!instruction() || instruction()->family != MatrixInstruction::Family::Wgmma)
      s_.producers = 0;
    if (s_.producers == 0 || s_.splitK > 1)
      s_.blocks = 0;
    dropIdleKeys(s_, request_.problem.skeleton);
    for (size_t index = 0; index < sizes.size(); ++index) {
      Multiple size = multiples()[index];
      s_.*size.field = static_cast<int>(roundUp(s_.*size.field, size.unit));
    }
  }

  void changePipeline(PipelineMove move) {
    auto noneOnceOrTwice = [&](int count) { return count * static_cast<int>(random_() % 3); };
    if (move == kInstruction) {
      changeInstruction();
    } else if (move == kProducers) {
      s_.producers = noneOnceOrTwice(4 * chip_.waveSize);
    } else if (move == kBlocks) {
      s_.blocks = noneOnceOrTwice(chip_.computeUnits);
    } else if (move == kTeams || move == kCluster) {
      int &count = move == kTeams ? s_.teams : s_.cluster;
      count = count > 1 ? 1 : move == kCluster ? std::clamp(s_.splitK, 2, 8) : 2;
    } else if (move == kStore) {
      s_.storeColumns = std::array{0, 32, 64, std::min(s_.tileN, 256)}[random_() % 4];
    } else {
      int &count = move == kStages ? s_.stages : s_.splitK;
      count = std::max(count + (toss() ? 1 : -1), 1);
    }
  }

  void resize(const Multiple &size) {
    int64_t count = divideUp(s_.*size.field, size.unit), all = divideUp(size.extent, size.unit);
    int64_t little = std::max<int64_t>(count / 4, 1);
    // A size that deals the extent out evenly leaves no sliver.
    int64_t even = divideUp(all, std::max<int64_t>(divideUp(all, count) + random_() % 3 - 1, 1));
    std::array counts = {count * 2, count / 2, count + little, count - little, even};
    constexpr int64_t kLongest = 1 << 16;
    count = std::min({counts[random_() % counts.size()], kLongest / size.unit,
                      static_cast<int64_t>(std::bit_ceil<uint64_t>(all))});
    s_.*size.field = static_cast<int>(std::max<int64_t>(count, 1) * size.unit);
  }

  void changeInstruction() {
    std::vector<const MatrixInstruction *> choices = {nullptr};
    for (const MatrixInstruction &other : chip_.instructions)
      if (other.input == request_.problem.type ||
          (request_.problem.type == ElementType::F32 && other.input == ElementType::BF16 &&
           other.family == MatrixInstruction::Family::Wgmma))
        choices.push_back(&other);
    const MatrixInstruction *next = choices[random_() % choices.size()];
    if (next == instruction())
      return;
    s_.instruction = next ? next->name : "fma";
    s_.unitsM = next ? std::clamp(s_.tileM / next->m, 1, 2) : 16;
    s_.unitsN = next ? (next->threads() > chip_.waveSize ? 1 : 2) : 16;
  }

  bool isWorthTrying() const {
    constexpr int64_t kMostPartialSums = 1 << 26, kMostStages = 12, kMostThreads = 1024;
    double results =
        static_cast<double>(request_.batch.value) * request_.m.value * request_.n.value;
    if (s_.splitK > 1 && (s_.splitK > divideUp(request_.k.value, s_.tileK) ||
                          results * s_.splitK > kMostPartialSums))
      return false;
    if (!chip_.isGpu()) {
      int64_t vectors = divideUp(s_.registerN, s_.instruction == kFmaAlongK ? 1 : s_.vector);
      return s_.stages <= 2 &&
             (isContraction_ ? (s_.registerM + 1) * vectors < chip_.registers
                             : int64_t{s_.tileK} * s_.registerN <= 16 * s_.vector);
    }
    int64_t threads =
        int64_t{s_.unitsM} * s_.unitsN * s_.unitsK * (instruction() ? instruction()->threads() : 1);
    int64_t held = int64_t{s_.tileM} * s_.tileN * (isContraction_ ? 1 : s_.tileK);
    int64_t staged =
        isContraction_ && !instruction() ? (s_.tileM + s_.tileN) * int64_t{s_.tileK} : 0;
    auto bytes = static_cast<int64_t>(byteSize(request_.problem.type));
    return threads >= chip_.waveSize && threads <= kMostThreads && s_.stages <= kMostStages &&
           (isContraction_ || s_.vector * bytes <= chip_.vectorBytes) &&
           held <= threads * (isContraction_ ? 192 : 96) && staged <= threads * 64;
  }

  S s_;
  const ScheduleRequest &request_;
  const Chip &chip_;
  std::mt19937_64 &random_;
  bool isContraction_, alongK_;
};

} // namespace

bool isTunable(const ProblemShape &problem) {
  return problem.skeleton == Skeleton::Contract || problem.skeleton == Skeleton::Reduce;
}

std::optional<Schedule> proposeNeighbour(const Schedule &parent, const ProblemShape &problem,
                                         std::span<const int64_t> sizes, const Chip &chip,
                                         std::mt19937_64 &random) {
  ScheduleRequest request(problem, chip, [&](const SizeExpr &size) {
    return Extent{evaluateKernelSize(size, sizes), true};
  });
  return Walk(parent, request, random).take();
}

} // namespace hotshape
