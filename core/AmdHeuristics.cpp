#include "core/Heuristics.h"
#include "core/Numbers.h"

namespace hotshape {

Schedule chooseAmdContraction(const ScheduleRequest &request) {
  auto tiles = [&](int side) {
    return request.batch.value * divideUp(request.m.value, side) * divideUp(request.n.value, side);
  };
  auto bytes = static_cast<int>(byteSize(request.problem.type));
  int side = bytes <= 4 && tiles(128) >= request.chip.computeUnits ? 128 : 64;
  Schedule schedule;
  schedule.instruction = request.chip.bestInstruction(request.problem.type)->name;
  schedule.tileM = schedule.tileN = side;
  schedule.tileK = 64 / bytes;
  schedule.unitsM = schedule.unitsN = 2;
  schedule.vector = request.chip.vectorBytes / bytes;
  schedule.stages = 2;
  schedule.splitK = std::min(chooseSplit(request, tiles(side), 256), 16);
  schedule.bandM = 8;
  return schedule;
}

} // namespace hotshape
