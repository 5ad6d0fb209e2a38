#include "runtime/Arena.h"
#include "runtime/ShapeCache.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

namespace hotshape {
namespace {

TEST(Arena, LiveBuffersAreAlignedApartAndPadded) {
  std::mt19937 random(1);
  Arena arena;
  std::map<int64_t, int64_t> live;
  int64_t liveBytes = 0, peak = 0;
  for (int step = 0; step < 5000; ++step) {
    if (live.size() > random() % 12) {
      auto victim = std::next(live.begin(), random() % live.size());
      arena.giveBack(victim->first, victim->second);
      liveBytes -= paddedBytes(victim->second);
      live.erase(victim);
      continue;
    }
    int64_t bytes = random() % (int64_t{1} << random() % 16);
    ASSERT_TRUE(live.emplace(arena.take(bytes), bytes).second);
    peak = std::max(peak, liveBytes += paddedBytes(bytes));
    int64_t end = 0;
    for (auto [offset, size] : live) {
      ASSERT_EQ(offset % kBufferAlignment, 0);
      ASSERT_GE(offset, end);
      end = offset + size + kBufferAlignment;
    }
    ASSERT_LE(end, arena.bytes());
  }
  EXPECT_LE(arena.bytes(), 2 * peak);
}

TEST(Arena, RefusesSizesThatOverflow) {
  Arena arena;
  arena.take(int64_t{1} << 62);
  EXPECT_THROW(arena.take(int64_t{1} << 62), Error);
}

TEST(ShapeCache, EvictsTheLeastRecentlyUsed) {
  ShapeCache<int> cache(2, 100);
  std::vector<int64_t> wide{1, 256}, narrow{1, 1}, turned{256, 1};
  cache.put(wide, std::make_shared<int>(1), 1);
  cache.put(narrow, std::make_shared<int>(2), 1);
  cache.put(narrow, std::make_shared<int>(3), 1);
  EXPECT_EQ(*cache.find(narrow), 3);
  EXPECT_EQ(*cache.find(wide), 1);
  cache.put(turned, std::make_shared<int>(4), 1);
  EXPECT_EQ(cache.find(narrow), nullptr);
  EXPECT_EQ(*cache.find(wide), 1);
  EXPECT_EQ(cache.evictions(), 1);
  cache.put(narrow, std::make_shared<int>(5), 500);
  EXPECT_EQ(cache.size(), 1) << "a heavy one pushes all others out";
  cache.put(narrow, std::make_shared<int>(6), 99);
  cache.put(wide, std::make_shared<int>(7), 1);
  EXPECT_EQ(cache.size(), 2);
}

} // namespace
} // namespace hotshape
