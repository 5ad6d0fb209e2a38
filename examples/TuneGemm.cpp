// Tunes one GEMM for a second, keeps the winner in a solution library, and multiplies with it.
#include <hotshape/hotshape.h>

#include <cstdio>

int main(int argc, char **argv) {
  using namespace hotshape;
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s LIBRARY.json\n", argv[0]);
    return 2;
  }
  GemmGeometry geometry = GemmGeometry::parse("200x120x300");
  Solution best = tuneGemm(geometry, {.seconds = 1, .output = argv[1]}).solution;
  std::printf("%.1f us, from %.1f us: %s\n", best.microseconds, best.heuristicMicroseconds,
              best.schedule.c_str());

  Gemm gemm({.pinnedTier = Tier::Specialised, .library = argv[1]});
  auto ones = [&](int64_t count) {
    return gemm.device().upload(
        Tensor::fromValues(geometry.type, {count}, std::vector<double>(count, 1)));
  };
  DeviceTensor a = ones(200 * 300), b = ones(300 * 120), c = ones(200 * 120);
  gemm.run(geometry, {.a = a, .b = b, .c = c, .alpha = 2, .beta = -1});
  std::printf("C[0][0] = %g\n", gemm.device().download(c).get(0));
}
