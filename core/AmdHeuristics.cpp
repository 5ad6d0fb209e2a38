// These follow from each chip's registers, LDS and compute units. None has been timed.
#include "core/Heuristics.h"
#include "core/Numbers.h"

namespace hotshape {

Schedule chooseAmdContraction(const ScheduleRequest &request) {
  const Chip &chip = request.chip;
  const MatrixInstruction &instruction = *chip.bestInstruction(request.problem.type);
  auto bytes = static_cast<int>(byteSize(request.problem.type));
  Schedule schedule;
  schedule.instruction = instruction.name;
  auto tiles = [&] {
    return request.batch.value * divideUp(request.m.value, schedule.tileM) *
           divideUp(request.n.value, schedule.tileN);
  };
  // The largest tile that is not half empty and leaves no compute unit idle.
  schedule.tileM = schedule.tileN = bytes <= 4 ? 128 : 64;
  while (schedule.tileM > 32 && request.m.value <= schedule.tileM / 2)
    schedule.tileM /= 2;
  while (schedule.tileN > 32 && request.n.value <= schedule.tileN / 2)
    schedule.tileN /= 2;
  for (int *side : {&schedule.tileN, &schedule.tileM})
    if (*side == 128 && tiles() < chip.computeUnits)
      *side = 64;
  // A wave has at most 64 sums in each lane, so that two or more fit into a SIMD's registers.
  schedule.unitsM = 2;
  schedule.unitsN = 2;
  if (schedule.tileM * schedule.tileN > 4 * 64 * chip.waveSize)
    schedule.unitsM = 4;
  // Lines of 128 bytes use whole cache lines, if two blocks still fit into the LDS or need not.
  schedule.stages = 2;
  int64_t deepBytes = (schedule.tileM + schedule.tileN) * 128 * schedule.stages;
  bool isDeep = request.k.value * bytes > 128 && deepBytes < chip.sharedBytes &&
                (2 * deepBytes < chip.unit.sharedBytes || tiles() <= chip.computeUnits);
  schedule.tileK = (isDeep ? 128 : 64) / bytes;
  schedule.vector = chip.vectorBytes / bytes;
  schedule.splitK = std::min(chooseSplit(request, tiles(), 256), 16);
  schedule.bandM = 8;
  return schedule;
}

} // namespace hotshape
