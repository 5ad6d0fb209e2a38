#include "core/Heuristics.h"
#include "core/Numbers.h"

namespace hotshape {

Schedule chooseNvidiaContraction(const ScheduleRequest &request) {
  auto tiles = [&](int rows, int columns) {
    return request.batch.value * divideUp(request.m.value, rows) *
           divideUp(request.n.value, columns);
  };
  const MatrixInstruction &instruction = *request.chip.bestInstruction(request.problem.type);
  bool isWgmma = instruction.family == MatrixInstruction::Family::Wgmma;
  Schedule schedule;
  schedule.instruction = instruction.name;
  schedule.tileM = schedule.tileN = 64;
  if (request.m.value > 64 && tiles(128, 64) >= request.chip.computeUnits)
    schedule.tileM = 128;
  if (request.n.value > 64 && tiles(schedule.tileM, 128) >= request.chip.computeUnits)
    schedule.tileN = 128;
  if (isWgmma && request.k.value >= 1024 && request.n.value >= 256 &&
      tiles(128, 256) >= request.chip.computeUnits)
    schedule.tileN = 256;
  schedule.tileK = isWgmma && request.k.value > 32 ? 64 : 32;
  schedule.unitsM = isWgmma ? schedule.tileM / 64 : 2;
  schedule.unitsN = isWgmma ? 1 : 2;
  schedule.vector = 8;
  schedule.stages = isWgmma && schedule.tileN == 128 && schedule.tileM == 128 ? 3 : 4;
  schedule.splitK = std::min(chooseSplit(request, tiles(schedule.tileM, schedule.tileN), 512), 8);
  schedule.bandM = 8;
  return schedule;
}

Schedule chooseSplitContraction(const ScheduleRequest &request) {
  const MatrixInstruction &instruction = *request.chip.bestInstruction(ElementType::BF16);
  if (instruction.family != MatrixInstruction::Family::Wgmma || request.k.value < 32)
    return chooseFmaContraction(request);
  auto tiles = [&](int rows, int columns) {
    return request.batch.value * divideUp(request.m.value, rows) *
           divideUp(request.n.value, columns);
  };
  Schedule schedule;
  schedule.instruction = instruction.name;
  bool isLarge = std::min(request.m.value, request.n.value) > 64 &&
                 tiles(128, 128) >= request.chip.computeUnits / 2;
  schedule.tileM = schedule.tileN = isLarge ? 128 : 64;
  schedule.tileK = 32;
  schedule.unitsM = schedule.tileM / 64;
  schedule.vector = 8;
  schedule.stages = 4;
  schedule.producers = 128;
  schedule.splitK = std::min(
      chooseSplit(request, divideUp(tiles(schedule.tileM, schedule.tileN), isLarge ? 1 : 2), 128),
      16);
  schedule.bandM = 8;
  return schedule;
}

} // namespace hotshape
