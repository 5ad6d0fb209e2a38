#include "core/Heuristics.h"
#include "core/Numbers.h"

#include <algorithm>

namespace hotshape {
namespace {

/// Large enough to hide the cost of a block, small enough to share out evenly.
constexpr int64_t kBlockElements = 8192;
/// What B's block may take of the second-level cache.
constexpr int64_t kBlockBytes = int64_t{384} << 10;

int clampToInt(int64_t value, int64_t least, int64_t greatest) {
  return static_cast<int>(std::clamp(value, least, greatest));
}

/// Independent vectors hide latency, but each adds to the compile time.
int chooseUnroll(const ScheduleRequest &request, const Extent &along, int lanes) {
  int64_t most = request.trait(traits::kWork).value > 48 ? 2 : 4;
  int64_t vectors = divideUp(along.value, lanes);
  if (!along.exact)
    return clampToInt(vectors / 4, 1, most);
  return static_cast<int>(divideUp(vectors, divideUp(vectors, most)));
}

Schedule chooseMap(const ScheduleRequest &request, int lanes) {
  Schedule schedule;
  schedule.vector = lanes;
  if (request.trait(traits::kTurns).value != 0) {
    schedule.tileM = schedule.tileN = 64;
    return schedule;
  }
  schedule.registerN = lanes * std::min(chooseUnroll(request, request.n, lanes), 2);
  schedule.tileN = static_cast<int>(roundUp(kBlockElements, schedule.registerN));
  schedule.tileM = clampToInt(kBlockElements / request.n.value, 1, 256);
  return schedule;
}

Schedule chooseReduce(const ScheduleRequest &request, int lanes) {
  Schedule schedule;
  schedule.vector = lanes;
  int64_t rowElements = request.k.value;
  if (request.trait(traits::kAlongK).value != 0) {
    schedule.tileK = lanes * chooseUnroll(request, request.k, lanes);
  } else {
    schedule.registerN = lanes * chooseUnroll(request, request.n, lanes);
    schedule.tileN = schedule.registerN *
                     clampToInt(kBlockElements / schedule.registerN / request.k.value, 1, 64);
    rowElements *= std::min<int64_t>(request.n.value, schedule.tileN);
    if (request.k.exact && request.k.value <= 9)
      schedule.tileK = static_cast<int>(request.k.value);
  }
  schedule.tileM = clampToInt(kBlockElements / rowElements, 1, 64);
  // Splitting shares out a few long rows, and keeps the rounding of a very long sum small.
  int64_t rows = request.m.value * divideUp(request.n.value, schedule.tileN);
  if (request.trait(traits::kPasses).value == 1 && schedule.tileM == 1) {
    int64_t wanted = std::max(2 * int64_t{request.chip.computeUnits} / rows, request.k.value >> 16);
    schedule.splitK = clampToInt(std::min(wanted, rowElements / (4 * kBlockElements)), 1, 1024);
  }
  return schedule;
}

/// The most rows whose sums fit the registers, or fewer if that wastes less of the last strip.
int chooseStripHeight(const ScheduleRequest &request, int vectors) {
  int most = std::min((request.chip.registers - vectors - 1) / vectors, vectors == 1 ? 10 : 8);
  if (vectors >= 4 || request.chip.registers <= 16)
    most = std::min(most, 6);
  if (!request.m.exact && request.m.value > most)
    return most;
  return static_cast<int>(divideUp(request.m.value, divideUp(request.m.value, most)));
}

Schedule chooseContraction(const ScheduleRequest &request, int lanes) {
  const int64_t m = request.m.value, n = request.n.value, k = request.k.value;
  auto bytes = static_cast<int64_t>(byteSize(computeType(request.problem.type)));
  Schedule schedule;
  schedule.vector = lanes;
  schedule.registerN = cpuPanelWidth(request.chip, request.problem.type, n);
  schedule.registerM = chooseStripHeight(request, schedule.registerN / lanes);
  int64_t deepest = kBlockBytes / bytes / std::max(schedule.registerN, 64);
  schedule.tileK = static_cast<int>(request.k.exact ? divideUp(k, divideUp(k, deepest))
                                                    : std::min<int64_t>(deepest, 1024));

  // B's block is as wide as the cache allows. Then both sides shrink until all threads have work.
  int64_t panels = divideUp(n, schedule.registerN), strips = divideUp(m, schedule.registerM);
  int64_t widest = std::clamp<int64_t>(kBlockBytes / bytes / schedule.tileK / schedule.registerN, 1,
                                       1024 / schedule.registerN);
  bool packed = request.trait(traits::kPacked).value != 0;
  int64_t columns = divideUp(panels, widest), rows = divideUp(strips, packed ? 64 : 96);
  int64_t threads = request.chip.computeUnits, wanted = threads == 1 ? 1 : 4 * threads;
  while (request.batch.value * rows * columns < wanted) {
    bool canSplitM = strips / rows >= (packed ? 8 : 32), canSplitN = columns < panels;
    if (canSplitM && (!canSplitN || m / rows > n / columns))
      rows *= 2;
    else if (canSplitN)
      columns = std::min(columns * 2, panels);
    else if (request.batch.value * rows * columns < threads && strips / rows >= 2)
      rows *= 2;
    else
      break;
  }
  schedule.tileM = static_cast<int>(divideUp(strips, rows) * schedule.registerM);
  schedule.tileN = static_cast<int>(divideUp(panels, columns) * schedule.registerN);
  return schedule;
}

} // namespace

ElementType computeType(ElementType type) {
  return type == ElementType::F16 || type == ElementType::BF16 ? ElementType::F32 : type;
}

int cpuLanes(const Chip &chip, ElementType type) {
  return chip.vectorBytes / std::max(static_cast<int>(byteSize(type)), 4);
}

int cpuPanelWidth(const Chip &chip, ElementType type, int64_t n) {
  int lanes = cpuLanes(chip, type), best = lanes;
  double leastCost = std::numeric_limits<double>::infinity();
  for (int vectors = chip.registers > 16 ? 4 : 2; vectors >= 1; --vectors) {
    // A narrower tile loads more for each product.
    double cost = static_cast<double>(roundUp(std::max<int64_t>(n, 1), int64_t{vectors} * lanes)) *
                  (1 + 0.5 / (vectors * vectors));
    if (cost < leastCost)
      std::tie(leastCost, best) = std::pair(cost, vectors * lanes);
  }
  return best;
}

Schedule chooseCpuSchedule(const ScheduleRequest &request) {
  int lanes = cpuLanes(request.chip, request.problem.type);
  switch (request.problem.skeleton) {
  case Skeleton::Map:
    return chooseMap(request, lanes);
  case Skeleton::Reduce:
    return chooseReduce(request, lanes);
  default:
    return chooseContraction(request, lanes);
  }
}

} // namespace hotshape
