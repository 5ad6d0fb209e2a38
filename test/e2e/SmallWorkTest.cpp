// The schedules that a GPU gets for small work of known sizes.
#include "test/e2e/Graphs.h"

namespace hotshape::test {
namespace {

TEST(SmallWork, ProductsInTinyTiles) {
  Program dot = oneOp("dot", F32, {{"m", "k"}, {"k", "n"}});
  Check(dot).at({{"m", 81}, {"n", 71}, {"k", 58}}).at({{"m", 130}, {"n", 120}, {"k", 300}});
  // Only NVIDIA's heuristic chooses these, so the simulator is told to.
  for (const char *tile : {"tile_m=8 tile_n=8 tile_k=72", "tile_m=16 tile_n=16 tile_k=32"})
    Check(dot, ChipSchedule{"gfx942",
                            {"contract", std::string("instruction=fma units_m=8 units_n=8 vector=4 "
                                                     "stages=2 split_k=1 ") +
                                             tile}})
        .at({{"m", 19}, {"n", 12}, {"k", 67}});
}

} // namespace
} // namespace hotshape::test
