#pragma once

#include "test/support/Harness.h"

#include <fstream>

namespace hotshape::test {

constexpr const char *kCaseG = "tC0_tA0_tB0_colMaj0_m81_n71_k58_lda67_ldb81_ldc83_ws1000000_f32";
constexpr const char *kCaseGHyPas =
    "A_MIC1_PAD2_PLU1_LIW1_MIW0_WOS0_VEW1__B_MIC1_PAD1_PLU0_LIW0_MIW0_WOS0_VEW1__"
    "C_UNR128_GAL2_PUN0_ICE1_IWI1_SZT1_MAD0_NAW16_UFO0_MAC256_SKW9_AFI0_MIA1";

/// The folder of third-party data; empty if there is none.
inline std::filesystem::path dataFolder() {
  const char *folder = std::getenv("HOTSHAPE_TEST_DATA");
  return folder ? folder : "";
}

#define SKIP_WITHOUT_DATA()                                                                        \
  if (dataFolder().empty())                                                                        \
  GTEST_SKIP() << "HOTSHAPE_TEST_DATA is not set"

inline std::filesystem::path writeScratchFile(const std::string &name, const std::string &text) {
  std::ofstream(scratchFolder() / name, std::ios::binary) << text;
  return scratchFolder() / name;
}

inline std::string readFile(const std::filesystem::path &file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// Column-major, with the least leading dimensions.
inline GemmGeometry geometryOf(int64_t m, int64_t n, int64_t k,
                               std::string_view transposes = "NN") {
  return GemmGeometry{.m = m,
                      .n = n,
                      .k = k,
                      .transposeA = transposes[0] == 'T',
                      .transposeB = transposes[1] == 'T'}
      .packed();
}

} // namespace hotshape::test
