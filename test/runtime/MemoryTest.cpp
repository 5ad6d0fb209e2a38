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

TEST(Arena, LifetimesThatMeetGetPlacesApart) {
  std::mt19937 random(2);
  for (uint32_t count : {0, 1, 7, 200, 900}) {
    std::vector<Lifetime> all;
    for (uint32_t step = 0; all.size() < count; step += random() % 2)
      all.push_back({static_cast<int64_t>(random() % (1 << random() % 16)), step,
                     step + static_cast<uint32_t>(random() % 9)});
    int64_t bytes = placeInArena(all);
    for (const Lifetime &one : all) {
      ASSERT_EQ(one.offset % kBufferAlignment, 0);
      ASSERT_LE(one.offset + paddedBytes(one.bytes), bytes);
      auto meets = [&](const Lifetime &other) {
        return other.firstStep <= one.lastStep && one.firstStep <= other.lastStep &&
               other.offset < one.offset + paddedBytes(one.bytes) &&
               one.offset < other.offset + paddedBytes(other.bytes);
      };
      ASSERT_EQ(std::ranges::count_if(all, meets), 1) << "itself alone";
    }
  }
}

TEST(Arena, ASmallBufferDoesNotSplitTheRoomOfALargeOne) {
  std::vector<Lifetime> all{{1000, 0, 1}, {2000, 1, 2}, {8000, 2, 3}, {2000, 3, 4}, {8000, 4, 5}};
  EXPECT_EQ(placeInArena(all), paddedBytes(8000) + paddedBytes(2000));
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
