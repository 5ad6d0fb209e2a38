#include "test/simulator/Memory.h"

#include "hotshape/error.h"

#include <algorithm>
#include <set>

namespace hotshape::simulator {
namespace {

[[noreturn]] void throwRace(const char *action, size_t offset, const char *earlier, int other) {
  throw Error("LDS race: it " + std::string(action) + " byte " + std::to_string(offset) +
              ", which " + (other < 0 ? "other threads" : "thread " + std::to_string(other)) + " " +
              earlier + " with no barrier between");
}

/// Lanes with the same number share a cycle.
int groupOf(int lane, const WaveAccess &access, int banks, std::string_view chip) {
  if (access.bytes == 16 && !access.isWrite && !chip.starts_with("gfx12")) {
    // 16-byte reads pair lanes 0-3 with 20-23, 4-7 with 16-19, and so on. With 64 banks, lanes
    // 12-15 and 24-27 join the first of those groups.
    int pair = (lane / 4 % 4) ^ (lane / 16 % 2);
    return lane / 32 * 4 + (banks == 64 ? std::min(pair, 3 - pair) : pair);
  }
  return lane / (banks * 4 / std::max(access.bytes, 4));
}

} // namespace

void GlobalMemory::add(const void *start, size_t bytes) {
  ranges_[reinterpret_cast<uintptr_t>(start)] = bytes;
}

void GlobalMemory::remove(const void *start) { ranges_.erase(reinterpret_cast<uintptr_t>(start)); }

bool GlobalMemory::contains(uintptr_t address, size_t bytes) const {
  auto after = ranges_.upper_bound(address);
  if (after == ranges_.begin())
    return false;
  auto [start, length] = *std::prev(after);
  return bytes <= length && address - start <= length - bytes;
}

void GlobalMemory::check(uintptr_t address, size_t bytes) const {
  if (contains(address, bytes))
    return;
  std::string place = "below every allocation";
  if (auto after = ranges_.upper_bound(address); after != ranges_.begin())
    place = "at offset " + std::to_string(address - std::prev(after)->first) +
            " of an allocation of " + std::to_string(std::prev(after)->second);
  throw Error("out of bounds: " + std::to_string(bytes) + " bytes " + place);
}

std::span<SharedMemory::Use> SharedMemory::usesOf(size_t offset, size_t bytes) {
  if (offset + bytes > data_.size())
    throw Error("out of bounds: " + std::to_string(bytes) + " bytes at offset " +
                std::to_string(offset) + " of " + std::to_string(data_.size()) + " in LDS");
  std::span<Use> uses = std::span(uses_).subspan(offset, bytes);
  for (Use &use : uses)
    if (use.interval != interval_)
      use = {interval_};
  return uses;
}

void SharedMemory::read(int thread, size_t offset, std::span<unsigned char> to) {
  for (Use &use : usesOf(offset, to.size())) {
    if (use.writer != kNobody && use.writer != thread)
      throwRace("reads", offset, "wrote", use.writer);
    use.reader = use.reader == kNobody || use.reader == thread ? thread : kSeveral;
  }
  std::copy_n(&data_[offset], to.size(), to.begin());
}

void SharedMemory::write(int thread, size_t offset, std::span<const unsigned char> from) {
  std::span<Use> uses = usesOf(offset, from.size());
  // Threads that hold copies of a value may all store it.
  bool isRepeat = std::equal(from.begin(), from.end(), &data_[offset]);
  for (Use &use : uses) {
    if (!isRepeat && use.writer != kNobody && use.writer != thread)
      throwRace("changes", offset, "wrote", use.writer);
    if (!(isRepeat && use.writer != kNobody) && use.reader != kNobody && use.reader != thread)
      throwRace("writes", offset, "read", use.reader);
    use.writer = thread;
  }
  std::ranges::copy(from, &data_[offset]);
}

BankCycles countBankCycles(const WaveAccess &access, std::string_view chip) {
  int banks = chip == "gfx950" && !access.isWrite && access.bytes > 4 ? 64 : 32;
  std::map<int, std::map<size_t, std::set<size_t>>> wordsByGroupAndBank;
  for (auto [lane, offset] : access.offsets)
    for (size_t word = offset / 4; word * 4 < offset + access.bytes; ++word)
      wordsByGroupAndBank[groupOf(lane, access, banks, chip)][word % banks].insert(word);
  BankCycles cycles;
  for (const auto &[group, wordsByBank] : wordsByGroupAndBank) {
    size_t busiest = 0;
    for (const auto &[bank, words] : wordsByBank)
      busiest = std::max(busiest, words.size());
    cycles.needed += busiest;
    cycles.lost += busiest - 1;
  }
  return cycles;
}

} // namespace hotshape::simulator
