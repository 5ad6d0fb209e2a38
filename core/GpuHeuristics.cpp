#include "core/Heuristics.h"
#include "core/Numbers.h"

#include <algorithm>

namespace hotshape {
namespace {

int powerOfTwoWithin(int64_t value, int64_t least, int64_t greatest) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp(value, least, greatest)));
}

/// Enough threads to keep every compute unit's memory pipeline full.
int64_t threadsToFill(const Chip &chip) { return int64_t{chip.computeUnits} * 1024; }

/// Small work is all latency, so it is spread thinly over many threads. That saves about what an
/// ungraphed launch costs, which is worth a variant only to a shape that is hot.
bool isExact(const ScheduleRequest &request) {
  return request.batch.exact && request.m.exact && request.n.exact && request.k.exact;
}

std::optional<Schedule> chooseSmallMap(const ScheduleRequest &request, int lanes) {
  int64_t most = threadsToFill(request.chip) / 2;
  if (!isExact(request) || request.m.value * request.n.value > most / request.batch.value)
    return std::nullopt;
  if (request.trait(traits::kTurns).value != 0)
    return Schedule{.tileM = 16, .tileN = 32, .unitsM = 8, .unitsN = 16, .vector = 2};
  // One access for each thread, however narrow.
  int width = static_cast<int>(std::min<int64_t>(lanes, request.n.alignment));
  if (width == lanes)
    return std::nullopt;
  return Schedule{.tileN = 256 * width, .unitsN = 256, .vector = width};
}

/// For f32 on NVIDIA, where splitting operands for the tensor cores takes 3 µs at the least.
std::optional<Schedule> chooseSmallContraction(const ScheduleRequest &request) {
  auto fits = [&](int side, int blocks) {
    return divideUp(request.m.value, side) * divideUp(request.n.value, side) <=
           blocks / request.batch.value;
  };
  int units = request.chip.computeUnits;
  if (!isExact(request) || request.k.value > 320 || !fits(16, 2 * units))
    return std::nullopt;
  int side = fits(8, units) ? 8 : 16;
  return Schedule{.tileM = side,
                  .tileN = side,
                  .tileK =
                      request.k.value <= 72 ? static_cast<int>(roundUp(request.k.value, 8)) : 32,
                  .unitsM = 8,
                  .unitsN = 8,
                  .vector = 4,
                  .stages = 2};
}

Schedule chooseMap(const ScheduleRequest &request, int lanes) {
  int64_t vectors = request.m.value * request.n.value / lanes;
  Schedule schedule;
  schedule.vector = lanes;
  if (request.trait(traits::kTurns).value != 0) {
    schedule.vector = std::min(lanes, 4);
    // Long runs of the result waste less where its rows do not start at a cache line.
    schedule.unitsM = 16;
    schedule.unitsN = request.n.value >= 1024 ? 32 : 16;
    schedule.tileM = schedule.unitsM * schedule.vector;
    schedule.tileN = schedule.unitsN * schedule.vector;
    return schedule;
  }
  schedule.unitsN = vectors > threadsToFill(request.chip) ? 256 : 128;
  schedule.tileN = schedule.unitsN * lanes * (vectors > 8 * threadsToFill(request.chip) ? 2 : 1);
  return schedule;
}

/// Short rows that allow no whole vectors need more threads each, to keep their accesses together.
std::optional<Schedule> chooseUnalignedRows(const ScheduleRequest &request, int lanes) {
  constexpr int64_t kShortRow = 256, kMostAccesses = 8;
  auto width = static_cast<int>(request.k.alignment);
  if (width >= lanes || request.k.value > kShortRow)
    return std::nullopt;
  int64_t accesses = divideUp(request.k.value, width);
  int64_t perThread = width == 1 && accesses > 16 ? kMostAccesses : 4;
  int threads = powerOfTwoWithin(divideUp(accesses, perThread), 1, request.chip.waveSize);
  return Schedule{.tileM = 128 / threads,
                  .tileK = threads * width * static_cast<int>(divideUp(accesses, threads)),
                  .unitsM = 128 / threads,
                  .unitsK = threads,
                  .vector = width};
}

Schedule chooseRowReduce(const ScheduleRequest &request, int lanes) {
  if (std::optional<Schedule> unaligned = chooseUnalignedRows(request, lanes))
    return *unaligned;
  int64_t rows = request.m.value * request.n.value, vectors = divideUp(request.k.value, lanes);
  // With many rows each thread takes several vectors; with few, latency decides.
  int64_t perThread = rows * vectors > threadsToFill(request.chip) ? 4 : 1;
  Schedule schedule;
  schedule.vector = lanes;
  schedule.unitsK = powerOfTwoWithin(divideUp(vectors, perThread), 1, 512);
  if (schedule.unitsK > request.chip.waveSize && vectors <= int64_t{4} * request.chip.waveSize)
    schedule.unitsK = request.chip.waveSize;
  schedule.tileM = schedule.unitsM = std::max(128 / schedule.unitsK, 1);
  int64_t repeats = divideUp(vectors, schedule.unitsK);
  bool fitsRegisters = request.k.exact && repeats * lanes <= 64;
  schedule.tileK = schedule.unitsK * lanes *
                   static_cast<int>(fitsRegisters ? repeats : std::min<int64_t>(repeats, 2));
  if (request.trait(traits::kPasses).value == 1 && repeats > 4) {
    schedule.unitsK = 256;
    schedule.tileK = schedule.unitsK * lanes * 4;
    schedule.splitK = chooseSplit(request, divideUp(rows, 16), schedule.tileK / 2);
  }
  return schedule;
}

/// More places share more loads, as long as enough threads are left and few places are wasted.
std::optional<Schedule> chooseWindows(const ScheduleRequest &request, int lanes) {
  constexpr int kManyPlaces = 7, kFewPlaces = 4;
  if (!request.problem.traits.contains(traits::kSlidingRow) ||
      request.m.value * request.n.value / lanes < threadsToFill(request.chip) / 4)
    return std::nullopt;
  int64_t row = request.trait(traits::kSlidingRow).value;
  bool fitsMany = 8 * roundUp(row, kManyPlaces) <= 9 * roundUp(row, kFewPlaces);
  return Schedule{.tileN = 128 * lanes,
                  .unitsN = 128,
                  .registerM = fitsMany ? kManyPlaces : kFewPlaces,
                  .vector = lanes};
}

Schedule chooseColumnReduce(const ScheduleRequest &request, int lanes) {
  if (std::optional<Schedule> windows = chooseWindows(request, lanes))
    return *windows;
  int64_t vectors = divideUp(request.m.value * request.n.value, lanes), k = request.k.value;
  Schedule schedule;
  schedule.vector = lanes;
  if (k > 16)
    schedule.unitsK =
        powerOfTwoWithin(std::min(threadsToFill(request.chip) / vectors, k / 4), 1, 32);
  schedule.unitsN = std::max(128 / schedule.unitsK, 8);
  schedule.tileN = schedule.unitsN * lanes;
  int64_t repeats = divideUp(k, schedule.unitsK);
  schedule.tileK =
      schedule.unitsK *
      static_cast<int>(request.k.exact && repeats <= 9 ? repeats : std::min<int64_t>(repeats, 4));
  if (request.trait(traits::kPasses).value == 1)
    schedule.splitK = chooseSplit(request, divideUp(vectors, int64_t{4} * schedule.unitsN),
                                  int64_t{4} * schedule.tileK);
  return schedule;
}

Schedule chooseAttention(const ScheduleRequest &request, int lanes) {
  const MatrixInstruction *instruction = request.chip.bestInstruction(request.problem.type);
  bool isWgmma = instruction && instruction->family == MatrixInstruction::Family::Wgmma;
  if (std::optional<Schedule> overlapped =
          isWgmma ? chooseOverlappedAttention(request) : std::nullopt)
    return *overlapped;
  int64_t depth = roundUp(request.trait(traits::kDepth).value, 32),
          columns = roundUp(request.n.value, 32);
  Schedule schedule;
  schedule.vector = lanes;
  schedule.stages = 2;
  schedule.tileM = 64;
  schedule.tileK = powerOfTwoWithin(request.k.value, 32,
                                    !instruction              ? 32
                                    : isWgmma && columns > 32 ? 128
                                                              : 64);
  if (request.chip.backend == Backend::Amd) {
    // Two blocks should fit into the LDS, and a wave of 32 lanes has few registers for scores.
    schedule.stages = 1;
    if (request.chip.waveSize == 32 || columns * byteSize(request.problem.type) > 128)
      schedule.tileK = 32;
    // gfx11's lanes hold whole rows of an operand, and would spill with long heads.
    if (instruction && instruction->a.extent(Layout::kReplicated) > 1 && columns > 64)
      schedule.tileK = instruction->k;
  }
  // Small tiles waste least on a diagonal, and leave registers for a bias.
  bool isPlain = request.trait(traits::kCausal).value + request.trait(traits::kBiased).value == 0;
  if (isWgmma && request.m.value > 64 && columns > 32 &&
      request.batch.value * divideUp(request.m.value, 128) >= 2 * request.chip.computeUnits) {
    schedule.tileM = isPlain ? 128 : 64;
    schedule.tileK = std::min(schedule.tileK, isPlain ? 128 : 64);
  }
  schedule.bandM = chooseAttentionBand(request);
  auto sharedBytes = [&] {
    constexpr int64_t kPad = 8;
    int64_t elements = (schedule.tileM + kPad) * (depth + schedule.tileK + 2 * kPad) +
                       schedule.stages * (schedule.tileK + kPad) * (depth + columns + 2 * kPad);
    return elements * static_cast<int64_t>(instruction ? byteSize(request.problem.type) : 4);
  };
  for (int *size : {&schedule.tileK, &schedule.stages, &schedule.tileM})
    if (sharedBytes() > request.chip.sharedBytes && (size != &schedule.tileK || *size > 32))
      *size /= 2;
  // A few queries, as when one token is decoded, leave the GPU idle unless blocks share the keys.
  constexpr int kLeastSharedKeys = 1024;
  if (request.k.value >= kLeastSharedKeys) {
    int64_t tiles = request.batch.value * divideUp(request.m.value, schedule.tileM);
    schedule.splitK = std::min(chooseSplit(request, divideUp(tiles, 2), 2 * schedule.tileK), 16);
  }
  schedule.unitsM = instruction ? schedule.tileM / instruction->m : 16;
  schedule.unitsN = instruction ? 1 : 8;
  if (instruction)
    schedule.instruction = instruction->name;
  return schedule;
}

} // namespace

int chooseAttentionBand(const ScheduleRequest &request) {
  constexpr int64_t kCacheBytes = 32 << 20;
  if (request.trait(traits::kCausal).value == 0)
    return 1;
  int64_t bytes = request.k.value * (request.trait(traits::kDepth).value + request.n.value) *
                  static_cast<int64_t>(byteSize(request.problem.type));
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(kCacheBytes / bytes, 1, 256)));
}

int chooseSplit(const ScheduleRequest &request, int64_t tiles, int64_t leastDepth) {
  int64_t split = std::min(request.chip.computeUnits / tiles, request.k.value / leastDepth);
  return static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(split, 1, 512)));
}

Schedule chooseFmaContraction(const ScheduleRequest &request) {
  auto tiles = [&](int side) {
    return request.batch.value * divideUp(request.m.value, side) * divideUp(request.n.value, side);
  };
  auto bytes = static_cast<int>(byteSize(request.problem.type));
  int side = bytes <= 4 ? 128 : 64;
  while (side > 32 && (tiles(side) < request.chip.computeUnits ||
                       std::min(request.m.value, request.n.value) <= side / 2))
    side /= 2;
  Schedule schedule;
  schedule.tileM = schedule.tileN = side;
  schedule.tileK = side == 128 ? 8 : 16;
  schedule.unitsM = schedule.unitsN = side == 32 ? 8 : 16;
  schedule.vector = request.chip.vectorBytes / std::max(bytes, 2);
  schedule.stages = 2;
  schedule.splitK = std::min(chooseSplit(request, divideUp(tiles(side), 4), 128), 32);
  schedule.bandM = 8;
  return schedule;
}

Schedule chooseGpuSchedule(const ScheduleRequest &request) {
  int lanes = request.chip.vectorBytes / std::max<int>(byteSize(request.problem.type), 2);
  if (request.problem.skeleton == Skeleton::Map)
    return chooseSmallMap(request, lanes).value_or(chooseMap(request, lanes));
  if (request.problem.skeleton == Skeleton::Reduce)
    return request.trait(traits::kAlongK).value != 0 ? chooseRowReduce(request, lanes)
                                                     : chooseColumnReduce(request, lanes);
  if (request.problem.skeleton == Skeleton::Attention)
    return chooseAttention(request, lanes);
  if (request.chip.backend == Backend::Nvidia && request.problem.type == ElementType::F32)
    return chooseSmallContraction(request).value_or(chooseSplitContraction(request));
  if (!request.chip.bestInstruction(request.problem.type))
    return chooseFmaContraction(request);
  return request.chip.backend == Backend::Amd ? chooseAmdContraction(request)
                                              : chooseNvidiaContraction(request);
}

} // namespace hotshape
