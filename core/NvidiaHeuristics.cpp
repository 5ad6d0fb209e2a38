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

} // namespace hotshape
