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

/// Keeps the schedule whose estimated time is least.
class Contest {
public:
  explicit Contest(const ScheduleRequest &request) : request_(request) {}

  /// `step` is the time of one step along k, and `finish` that of a tile's epilogue.
  void enter(const Schedule &schedule, double step, double finish) {
    int64_t blocks = countTiles(request_, schedule.tileM, schedule.tileN) * schedule.splitK;
    int64_t steps = divideUp(divideUp(request_.k.value, schedule.tileK), schedule.splitK);
    double each = static_cast<double>(steps) * step + finish;
    double time = static_cast<double>(divideUp(blocks, request_.chip.computeUnits)) * each;
    // Long work is bound by power, so units that idle in the last round are mostly no loss.
    if (blocks > request_.chip.computeUnits && time > 60)
      time = 0.3 * time + 0.7 * static_cast<double>(blocks) / request_.chip.computeUnits * each;
    if (schedule.splitK > 1)
      time += 2.3 + schedule.splitK * schedule.tileM * schedule.tileN / 35000.0;
    if (time < least_)
      std::tie(least_, winner_) = std::pair(time, schedule);
  }

  /// With every split that leaves all blocks room to run at once.
  void enterSplits(Schedule schedule, double step, double finish) {
    int64_t tiles = countTiles(request_, schedule.tileM, schedule.tileN);
    for (; schedule.splitK <= 64 && tiles * schedule.splitK <= request_.chip.computeUnits;
         schedule.splitK *= 2)
      enter(schedule, step, finish);
  }

  const Schedule &winner() const { return winner_; }

private:
  const ScheduleRequest &request_;
  Schedule winner_;
  double least_ = std::numeric_limits<double>::infinity();
};

struct Shape {
  int rows, columns, stages, blocksPerUnit;
};

/// For work that does not fill the GPU: deep rings hide latency, and k may be split.
constexpr auto kOneWave = std::to_array<Shape>(
    {{64, 32, 8, 1}, {64, 64, 8, 1}, {64, 128, 8, 1}, {128, 64, 8, 1}, {128, 128, 6, 1}});
/// Blocks that stay, and fill their rings during an epilogue.
constexpr auto kResident = std::to_array<Shape>({{64, 128, 4, 2},
                                                 {128, 64, 4, 2},
                                                 {256, 64, 5, 1},
                                                 {128, 128, 6, 1},
                                                 {128, 192, 5, 1},
                                                 {128, 256, 4, 1}});
/// For a heavy epilogue, which another block's products should overlap.
constexpr auto kOverlapping = std::to_array<Shape>(
    {{64, 64, 4, 3}, {128, 64, 3, 3}, {128, 128, 3, 2}, {128, 192, 4, 1}, {128, 256, 4, 1}});

Schedule chooseWgmma(const ScheduleRequest &request, const MatrixInstruction &instruction) {
  bool isStrided = request.trait(traits::kStrided).value != 0;
  // Rows of results that are not aligned are stored well only by way of shared memory.
  bool isHeavy = request.trait(traits::kHeavyEpilogue).value != 0 || request.n.alignment < 8;
  auto start = [&](const Shape &shape) {
    return startSchedule(instruction, shape.rows, shape.columns, request.k.value > 32 ? 64 : 32,
                         shape.stages);
  };
  auto stepOf = [&](const Shape &shape) {
    double least = isStrided ? 0.11 : shape.rows / 450.0;
    return std::max(shape.rows * shape.columns / 60000.0 + (shape.rows + shape.columns) / 2800.0,
                    least);
  };
  auto finishOf = [&](const Shape &shape) {
    return shape.rows * shape.columns / (isHeavy ? 8000.0 : 25000.0);
  };
  Contest contest(request);
  for (const Shape &shape : kOneWave) {
    Schedule schedule = start(shape);
    schedule.producers = kWarpGroup;
    contest.enterSplits(schedule, stepOf(shape), finishOf(shape));
  }
  for (const Shape &shape : isHeavy ? std::span<const Shape>(kOverlapping) : kResident) {
    Schedule schedule = start(shape);
    if (isHeavy) {
      bool isAlone = shape.blocksPerUnit == 1;
      contest.enter(schedule, 1.1 * stepOf(shape),
                    isAlone ? 1.5 + finishOf(shape) : 0.5 + finishOf(shape) / 2);
      continue;
    }
    schedule.producers = kWarpGroup;
    schedule.blocks = request.chip.computeUnits * shape.blocksPerUnit;
    contest.enter(schedule, stepOf(shape), 0.1 + finishOf(shape));
  }
  Schedule best = contest.winner();
  // A small tile's step is mostly its hand-over, so a long sum takes fewer and deeper ones.
  if (isStrided && best.stages == 8 && best.tileM + best.tileN <= 128 &&
      request.k.value / best.splitK >= 1024) {
    best.tileK = 128;
    best.stages = 6;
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
  for (auto [side, step, finish] : {std::tuple(64, 0.55, 1.0), std::tuple(128, 1.5, 4.0)}) {
    Schedule schedule = startSchedule(instruction, side, side, 32, 4);
    schedule.producers = 2 * side;
    int64_t tiles = countTiles(request, side, side), units = request.chip.computeUnits;
    do { // A small block that is alone on its unit waits for memory.
      contest.enter(schedule, tiles * schedule.splitK <= units ? std::max(step, 0.9) : step,
                    finish);
      schedule.splitK *= 2;
    } while (schedule.splitK <= 64 && tiles * schedule.splitK <= 5 * units);
  }
  return contest.winner();
}

} // namespace hotshape
