// Schedules for NVIDIA's tensor cores. The constants are microseconds, fitted on an H100.
#include "core/Heuristics.h"
#include "core/Numbers.h"

#include <algorithm>
#include <array>

namespace hotshape {
namespace {

constexpr int kWarpGroup = 128;

int64_t countTiles(const ScheduleRequest &request, int rows, int columns) {
  return request.batch.value * divideUp(request.m.value, rows) * divideUp(request.n.value, columns);
}

Schedule startSchedule(const MatrixInstruction &instruction, int rows, int columns, int depth,
                       int stages) {
  Schedule schedule;
  schedule.instruction = instruction.name;
  schedule.tileM = rows;
  schedule.tileN = columns;
  schedule.tileK = depth;
  schedule.unitsM = std::min(rows / 64, 2);
  schedule.vector = 8;
  schedule.stages = stages;
  schedule.bandM = 8;
  return schedule;
}

/// Splits k, in a cluster where all clusters are sure to find room at once. That is so for pairs,
/// for blocks that can share a unit, and while a quarter of the units are spare.
void split(Schedule &schedule, int count, const ScheduleRequest &request, bool sharesUnits) {
  int64_t blocks = countTiles(request, schedule.tileM, schedule.tileN) * count;
  int64_t room = request.chip.computeUnits * (sharesUnits ? 2 : 1);
  bool fits = count == 2 || (count <= 8 && 4 * blocks <= 3 * room);
  schedule.splitK = count;
  schedule.cluster = fits && std::has_single_bit<unsigned>(count) ? count : 1;
}

/// Keeps the schedule whose estimated time is least.
class Contest {
public:
  explicit Contest(const ScheduleRequest &request) : request_(request) {}

  /// `step` is the time of one step along k. The rest of a unit's first tile takes `first`, and
  /// that of each further one `later`. A unit has room for `together` blocks at no further cost.
  void enter(const Schedule &schedule, double step, double first, double later, int together = 1) {
    int stacked = schedule.splitK > 1 ? 1 : schedule.cluster;
    int64_t blocks =
        countTiles(request_, schedule.tileM * stacked, schedule.tileN) * stacked * schedule.splitK;
    auto rounds = static_cast<double>(divideUp(blocks, request_.chip.computeUnits * together));
    int64_t steps = divideUp(divideUp(request_.k.value, schedule.tileK), schedule.splitK);
    double time = rounds * static_cast<double>(steps) * step + first + (rounds - 1) * later;
    if (schedule.splitK > 1 && schedule.cluster > 1)
      time += 0.45 + 0.12 * schedule.splitK + schedule.tileM * schedule.tileN / 10000.0 +
              static_cast<double>(blocks) / 190;
    else if (schedule.splitK > 1)
      time += 2.2 + schedule.splitK * schedule.tileM * schedule.tileN / 35000.0;
    if (time < least_)
      std::tie(least_, winner_) = std::pair(time, schedule);
  }

  const Schedule &winner() const { return winner_; }

private:
  const ScheduleRequest &request_;
  Schedule winner_;
  double least_ = std::numeric_limits<double>::infinity();
};

/// For work that does not fill the GPU: deep rings hide latency, and k may be split.
struct SmallTile {
  int rows, columns, stages;
};
constexpr auto kSmallTiles =
    std::to_array<SmallTile>({{64, 32, 8}, {64, 64, 8}, {64, 128, 8}, {128, 64, 8}, {128, 128, 6}});

/// For work that does. The many shapes let one be found whose last round is nearly full.
struct LargeTile {
  /// With no teams a block has no producers and one tile, and stores it by way of shared memory.
  int rows, columns, stages, teams, cluster, storeColumns;
  double step;
  /// By the weight of the epilogue.
  std::array<double, 3> first, later;
};
constexpr auto kLargeTiles = std::to_array<LargeTile>({
    {64, 64, 4, 0, 1, 0, 0.155, {2.1, 2.6, 2.3}, {0.36, 0.56, 0.48}},
    {128, 128, 3, 0, 1, 0, 0.378, {3.1, 4.0, 3.6}, {1.35, 2.53, 1.69}},
    {128, 192, 4, 0, 1, 0, 0.552, {3.4, 4.9, 4.8}, {2.44, 7.21, 3.74}},
    {192, 128, 5, 0, 1, 0, 0.580, {3.7, 5.0, 4.8}, {2.5, 7.2, 3.8}},
    {128, 256, 4, 0, 1, 0, 0.700, {4.4, 6.4, 6.0}, {3.2, 9.6, 5.0}},
    {64, 128, 6, 2, 1, 0, 0.263, {2.3, 2.7, 3.7}, {0.38, 0.97, 1.20}},
    {64, 192, 5, 2, 1, 192, 0.358, {2.5, 3.4, 3.2}, {0.53, 1.85, 1.24}},
    {128, 64, 6, 2, 1, 64, 0.278, {2.2, 2.7, 3.6}, {0.37, 0.99, 1.06}},
    {128, 128, 6, 2, 1, 0, 0.389, {2.9, 4.3, 4.3}, {0.57, 2.10, 1.28}},
    {128, 192, 5, 2, 1, 0, 0.525, {3.8, 17.8, 5.9}, {1.09, 14.91, 2.60}},
    {128, 160, 5, 1, 1, 32, 0.494, {3.0, 4.4, 4.7}, {1.48, 2.96, 3.06}},
    {128, 192, 4, 1, 1, 192, 0.574, {3.2, 5.1, 4.1}, {1.17, 3.50, 2.45}},
    {128, 192, 4, 1, 2, 192, 0.547, {3.4, 5.5, 5.1}, {1.28, 4.32, 2.50}},
    {128, 224, 4, 1, 1, 32, 0.650, {3.8, 5.8, 5.1}, {1.90, 5.20, 3.48}},
    {128, 256, 4, 1, 1, 0, 0.663, {3.7, 9.0, 6.3}, {2.45, 7.13, 4.82}},
    {192, 128, 5, 1, 1, 64, 0.594, {3.3, 5.3, 4.8}, {1.15, 4.22, 2.54}},
    {192, 192, 4, 1, 1, 64, 0.765, {4.1, 9.2, 6.0}, {2.06, 10.93, 3.68}},
    {256, 64, 5, 1, 1, 0, 0.464, {2.6, 3.9, 4.2}, {1.10, 2.78, 2.59}},
    {256, 160, 4, 1, 1, 0, 0.840, {4.3, 12.8, 6.1}, {2.57, 15.62, 4.54}},
});

int chooseDepth(const ScheduleRequest &request) { return request.k.value > 32 ? 64 : 32; }

/// Producers that follow windows take longer for each row than the copy engine.
double leastStep(const ScheduleRequest &request, int rows) {
  return request.trait(traits::kStrided).value != 0 ? 0.11 : rows / 450.0;
}

void enterSmallTiles(Contest &contest, const ScheduleRequest &request,
                     const MatrixInstruction &instruction) {
  // With half of a unit's memory, a block leaves room for the next kernel to load its weights.
  constexpr int64_t kLineBytes = 128, kHalfUnit = 110 << 10;
  bool isHeavy = request.trait(traits::kHeavyEpilogue).value != 0;
  for (auto [rows, columns, stages] : kSmallTiles) {
    int64_t held = request.m.exact && request.trait(traits::kStrided).value != 0 &&
                           request.trait(traits::kAAlongK).value != 0
                       ? std::min<int64_t>(roundUp(request.m.value, 8), rows)
                       : rows;
    int64_t fitting = kHalfUnit / ((held + columns) * kLineBytes);
    double step = rows * columns / 57000.0 + (rows + columns) / 2600.0;
    double finish = 2.2 + rows * columns / (isHeavy ? 8000.0 : 20000.0);
    Schedule schedule = startSchedule(instruction, rows, columns, chooseDepth(request), stages);
    schedule.producers = kWarpGroup;
    for (int count = 1;
         count <= 64 && countTiles(request, rows, columns) * count <= request.chip.computeUnits;
         count *= 2) {
      split(schedule, count, request, fitting >= 6);
      bool isHalved = fitting >= stages || (fitting >= 6 && schedule.cluster > 2);
      schedule.stages = isHalved ? std::min<int>(fitting, 12) : stages;
      bool refills = divideUp(request.k.value, count * schedule.tileK) > schedule.stages;
      contest.enter(schedule, std::max(step, leastStep(request, rows)),
                    finish + (refills ? 0.4 : 0), finish);
    }
  }
}

void enterLargeTiles(Contest &contest, const ScheduleRequest &request,
                     const MatrixInstruction &instruction) {
  // Rows of results that are not aligned are stored well only by way of shared memory.
  bool isAligned = request.n.alignment >= 8, isStrided = request.trait(traits::kStrided).value != 0;
  auto weight = static_cast<size_t>(request.trait(traits::kHeavyEpilogue).value);
  for (const LargeTile &tile : kLargeTiles) {
    // Short rings hide latency only beside other blocks.
    bool isAlone = countTiles(request, tile.rows, tile.columns) <= request.chip.computeUnits;
    // Guards on all of an epilogue's loads would push a wide tile's sums out of their registers.
    bool spills = weight == 1 && tile.teams > 0 && tile.columns > 192 && request.n.exact &&
                  request.n.value % tile.columns != 0;
    if (spills || (tile.teams > 0 && !isAligned) ||
        (!isStrided && std::max(tile.teams, 1) * tile.rows * tile.columns > 128 * 256) ||
        (tile.stages < 4 && isAlone))
      continue;
    Schedule schedule =
        startSchedule(instruction, tile.rows, tile.columns, chooseDepth(request), tile.stages);
    schedule.unitsM = tile.teams > 1 ? 1 : tile.rows == 192 ? 3 : schedule.unitsM;
    if (tile.teams > 0) {
      schedule.producers = kWarpGroup;
      schedule.blocks = request.chip.computeUnits;
      schedule.teams = tile.teams;
      schedule.cluster = tile.cluster;
      schedule.storeColumns = tile.storeColumns;
      schedule.bandM = tile.rows * tile.cluster > 128 ? 4 : 8;
    }
    // Without producers, following windows takes time from the products.
    double step = isStrided || tile.teams > 0 ? tile.step : 1.3 * tile.step;
    contest.enter(schedule, std::max(step, leastStep(request, tile.rows)), tile.first.at(weight),
                  tile.later.at(weight));
  }
}

/// Many rows, few columns and a short sum: the time goes into each tile's hand-over and into the
/// zeros past its edges, so tiles are tall and fit closely.
std::optional<Schedule> chooseThinTiles(const ScheduleRequest &request,
                                        const MatrixInstruction &instruction) {
  constexpr int kRows = 256;
  int64_t n = request.n.value, k = request.k.value;
  if (request.trait(traits::kStrided).value == 0 || request.n.alignment < 8 ||
      (n <= 32 ? k > 128 : n > 96 || k >= 64) ||
      request.batch.value * (request.m.value / kRows) < 2 * request.chip.computeUnits)
    return std::nullopt;
  Schedule schedule = startSchedule(instruction, kRows, static_cast<int>(roundUp(n, 32)),
                                    k <= 16 ? 16 : chooseDepth(request), k <= 32 ? 6 : 4);
  schedule.producers = kWarpGroup;
  schedule.blocks = request.chip.computeUnits;
  return schedule;
}

Schedule chooseWgmma(const ScheduleRequest &request, const MatrixInstruction &instruction) {
  if (std::optional<Schedule> thin = chooseThinTiles(request, instruction))
    return *thin;
  Contest contest(request);
  enterSmallTiles(contest, request, instruction);
  if (countTiles(request, 64, 64) > request.chip.computeUnits)
    enterLargeTiles(contest, request, instruction);
  Schedule best = contest.winner();
  // A small tile's step is mostly its hand-over, so a long sum takes fewer and deeper ones.
  if (request.trait(traits::kStrided).value != 0 && best.producers > 0 && best.blocks == 0 &&
      best.tileM + best.tileN <= 128 && request.k.value / best.splitK >= 1024) {
    best.tileK = 128;
    best.stages = best.cluster > 2 ? best.stages / 2 : 6;
  }
  return best;
}

Schedule chooseMmaSync(const ScheduleRequest &request, const MatrixInstruction &instruction) {
  Schedule schedule = startSchedule(instruction, 64, 64, 32, 4);
  if (request.m.value > 64 && countTiles(request, 128, 64) >= request.chip.computeUnits)
    schedule.tileM = 128;
  if (request.n.value > 64 && countTiles(request, schedule.tileM, 128) >= request.chip.computeUnits)
    schedule.tileN = 128;
  schedule.unitsM = schedule.unitsN = 2;
  schedule.splitK =
      std::min(chooseSplit(request, countTiles(request, schedule.tileM, schedule.tileN), 512), 8);
  return schedule;
}

} // namespace

Schedule chooseNvidiaContraction(const ScheduleRequest &request) {
  const MatrixInstruction &instruction = *request.chip.bestInstruction(request.problem.type);
  return instruction.family == MatrixInstruction::Family::Wgmma
             ? chooseWgmma(request, instruction)
             : chooseMmaSync(request, instruction);
}

std::optional<Schedule> chooseOverlappedAttention(const ScheduleRequest &request) {
  int64_t keys = request.k.value, width = request.n.value, units = request.chip.computeUnits;
  // Narrow heads wait for the exponentials, which over many keys more blocks at once hide better.
  if (request.m.value <= 64 || keys <= 64 || width <= 32 || (width <= 64 && keys > 512) ||
      2 * request.batch.value * divideUp(request.m.value, 128) < units)
    return std::nullopt;
  Schedule schedule =
      startSchedule(*request.chip.bestInstruction(request.problem.type), 128, 1, 128, 2);
  schedule.producers = kWarpGroup;
  schedule.teams = 2;
  schedule.bandM = chooseAttentionBand(request);
  // Resident blocks get even shares of a causal mask only if all its tiles are sorted by length.
  if (request.trait(traits::kCausal).value == 0 || request.batch.value <= 2 * schedule.bandM) {
    schedule.blocks = static_cast<int>(units);
    schedule.bandM *= request.trait(traits::kCausal).value == 0 ? 1 : 2;
  }
  return schedule;
}

Schedule chooseSplitContraction(const ScheduleRequest &request) {
  const MatrixInstruction &instruction = *request.chip.bestInstruction(ElementType::BF16);
  if (instruction.family != MatrixInstruction::Family::Wgmma || request.k.value < 32)
    return chooseFmaContraction(request);
  Contest contest(request);
  int units = request.chip.computeUnits;
  for (auto [rows, columns, step, finish] :
       {std::tuple(64, 64, 0.7, 1.0), {64, 128, 0.9, 2.0}, {128, 128, 1.25, 4.0}}) {
    // With fewer stages, wide blocks could pile up on some units and leave others idle.
    Schedule schedule = startSchedule(instruction, rows, columns, 32, 4);
    schedule.producers = 2 * rows;
    int64_t tiles = countTiles(request, rows, columns);
    for (int count : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64}) {
      if (count > 1 && tiles * count > 4 * units)
        break;
      split(schedule, count, request, /*sharesUnits=*/columns == 64);
      schedule.blocks =
          rows == 128 && count == 1 && tiles > units && request.n.alignment >= 2 ? units : 0;
      // Two of the smallest blocks share a unit, and each waits for memory while the other works.
      bool pairs = columns == 64 && tiles * count > units;
      contest.enter(schedule, pairs ? 1.0 : step, finish, finish, pairs ? 2 : 1);
    }
  }
  return contest.winner();
}

} // namespace hotshape
