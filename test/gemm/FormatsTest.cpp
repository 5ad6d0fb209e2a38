#include "test/gemm/Support.h"

#include <random>

namespace hotshape::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::string scheduleOf(const std::string &hypas, const GemmGeometry &geometry,
                       const std::string &chip = "gfx942") {
  return HyPas::parse(hypas).toSchedule(geometry, chip).schedule + " ";
}

TEST(Geometry, ParsesInAnyOrderAndPrintsInOne) {
  GemmGeometry geometry =
      GemmGeometry::parse("f32_ws1000000_ldc83_ldb81_lda67_k58_n71_m81_colMaj0_tB0_tA0_tC0");
  EXPECT_EQ(geometry.str(), kCaseG);
  EXPECT_EQ(geometry.layout(GemmMatrix::A).position(0, 2, 3), 2 * 67 + 3);
  EXPECT_EQ(geometry.canonical().str(),
            "tC0_tA0_tB0_colMaj1_m71_n81_k58_lda81_ldb67_ldc83_ws1000000_f32");
  EXPECT_EQ(GemmGeometry::parse("2x3x4").str(),
            "tC0_tA0_tB0_colMaj1_m2_n3_k4_lda2_ldb4_ldc2_ws0_f32");
  std::string batched = "tC1_tA1_tB0_colMaj1_m2_n3_k4_lda4_ldb4_ldc3_ws0_bf16_batch5_sa0_sc7";
  EXPECT_EQ(GemmGeometry::parse(batched).str(), batched);
}

TEST(Geometry, CanonicalFormAddressesTheSameElements) {
  for (int flags = 0; flags < 16; ++flags) {
    GemmGeometry given{
        2, 3, 5, 7, 11, 13, (flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0, (flags & 8) != 0};
    GemmGeometry same = given.canonical();
    EXPECT_TRUE(same.columnMajor && !same.transposeC);
    bool isExchanged = same.m != given.m;
    using enum GemmMatrix;
    for (auto [matrix, mirror] : {std::pair(A, B), {B, A}, {C, C}})
      EXPECT_EQ(given.layout(matrix).position(0, 1, 0), isExchanged
                                                            ? same.layout(mirror).position(0, 0, 1)
                                                            : same.layout(matrix).position(0, 1, 0))
          << given.str();
  }
}

TEST(Geometry, NamesWhatIsWrong) {
  std::string flags = "tC0_tA0_tB0_colMaj1_", sizes = "m4_n4_k4_lda4_ldb4_ldc4_ws0";
  for (auto [text, message] : std::vector<std::pair<std::string, std::string>>{
           {flags + sizes, "needs one of f16, bf16, f32 and f64"},
           {flags + sizes + "_f8", "but has f8"},
           {flags + sizes + "_f32_q1", "has no key 'q'"},
           {flags + sizes + "_f32_m5", "the key 'm' twice"},
           {flags + sizes + "_f32_batch", "but got 'batch'"},
           {flags + sizes + "_f32_batch2_sc15", "matrices of C overlap"},
           {"tC2_tA0_tB0_colMaj1_" + sizes + "_f32", "tC is 0 or 1"},
           {sizes + "_f32", "lacks the key 'tC'"},
           {flags + "m5_n4_k4_lda4_ldb4_ldc5_ws0_f32", "lda is 4, but a column"},
           {"4x4", "MxNxK"},
           {"", "MxNxK"},
           {"4x-4x4", "n must be in"},
           {"9999999999x9999999999x1", "overflows"}})
    EXPECT_THAT([&] { GemmGeometry::parse(text); }, failsWith(message)) << text;
}

TEST(BenchLines, GiveTheirProducts) {
  GemmCase rocblas = GemmCase::parse(
      "  12 ./rocblas-bench -f gemm_strided_batched -r f64_r --transposeA T --transposeB N -m 2 -n "
      "3 -k 4 --alpha -1.5 --lda 5 --stride_a 0 --ldb 6 --stride_b 18 --beta 1 --ldc 7 --stride_c "
      "21 --batch_count 8 --atomics_not_allowed");
  EXPECT_EQ(rocblas.geometry.str(),
            "tC0_tA1_tB0_colMaj1_m2_n3_k4_lda5_ldb6_ldc7_ws0_f64_batch8_sa0_sb18_sc21");
  EXPECT_EQ(rocblas.alpha, -1.5);
  EXPECT_EQ(rocblas.beta, 1);
  GemmCase lt = GemmCase::parse(
      "hipblaslt-bench --api_method c -m 2 -n 3 -k 4 --lda 2 --ldb 3 --ldc 2 --ldd 2 --stride_c 0 "
      "--alpha 1.000000 --beta 0.000000 --transA N --transB T --batch_count 1 --bias_vector "
      "--a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type bf16_r --activation_type none");
  EXPECT_EQ(lt.geometry.str(), "tC0_tA0_tB1_colMaj1_m2_n3_k4_lda2_ldb3_ldc2_ws0_bf16");
  EXPECT_THAT(lt.notes, ElementsAre(HasSubstr("--bias_vector is left out")));
  EXPECT_THAT([] { GemmCase::parse("rocblas-bench -f gemm -m 1 -n 2"); }, failsWith("lacks -k"));
}

TEST(Lists, ReadLikeTheCleanFileAndNameTheLineAtFault) {
  GemmList list = GemmList::read(writeScratchFile(
      "größen.txt", "\xEF\xBB\xBF# sizes\r\n1x2x3\r\n\r\n4x5x6\tC_UNR8 # tuned\r\n"
                    "rocblas-bench -f axpy -n 4\nrocblas-bench -r f32_c -m 1 -n 1 -k 1"));
  ASSERT_EQ(list.cases.size(), 2);
  EXPECT_EQ(list.cases[0].geometry, geometryOf(1, 2, 3));
  EXPECT_EQ(list.cases[1].hypas, HyPas::parse("C_UNR8"));
  EXPECT_THAT(list.skipped,
              ElementsAre(HasSubstr(":5: the function 'axpy'"), HasSubstr(":6: the type 'f32_c'")));
  EXPECT_EQ(GemmList::read(writeScratchFile("returns.txt", "1x1x1\r2x2x2\r")).cases.size(), 2);
  EXPECT_THAT([] { GemmList::read(writeScratchFile("bad.txt", "1x1x1\n\n1x1\n")); },
              failsWith("bad.txt:3: a geometry is"));
}

TEST(HyPasText, ParsesWholeOrAsThreeLists) {
  EXPECT_EQ(HyPas::parse(kCaseGHyPas).str(), kCaseGHyPas);
  EXPECT_EQ(HyPas::parse("PAD1_MIC2", "", "ICE1").str(), "A_MIC2_PAD1__C_ICE1");
  EXPECT_EQ(HyPas::parse(""), HyPas());
  for (auto [text, message] : {std::pair("A_UNR8", "list A has no key 'UNR'"),
                               {"MIC4", "starts with A_, B_ or C_"},
                               {"C_ICE1__C_UNR8", "list C twice"},
                               {"C_GAL4", "GAL must be in [1, 3]"},
                               {"B_VEW3", "power of two"}})
    EXPECT_THAT([&] { HyPas::parse(text); }, failsWith(message));
}

TEST(HyPasSchedule, TakesTheShapeOfTheKernel) {
  EXPECT_THAT(
      scheduleOf(kCaseGHyPas, GemmGeometry::parse(kCaseG)),
      AllOf(HasSubstr("instruction=fma tile_m=32 tile_n=8 tile_k=128 units_m=32 units_n=8 "),
            HasSubstr("shared_pad=2 "), HasSubstr("band_m=1048576 ")));
  // C lies by columns here, so the sides are exchanged.
  std::string vectors = "A_MIC4_PAD1_VEW4__B_MIC2_PAD1_VEW1__C_UNR32_MAC256_SKW9_ICE4_GAL3_NAW64";
  EXPECT_THAT(scheduleOf(vectors, geometryOf(47524, 363, 1, "NT")),
              AllOf(HasSubstr("tile_m=16 tile_n=128 tile_k=32 units_m=8 units_n=32 "),
                    HasSubstr("vector=4 "), HasSubstr("shared_pad=4 "), HasSubstr("split_k=4 "),
                    HasSubstr("band_m=4 ")));
  EXPECT_THAT(scheduleOf("A_MIC1__B_MIC1__C_UNR16_MAC4_SKW11", geometryOf(25, 5, 25)),
              HasSubstr("tile_m=4 tile_n=1 "));
  TranslatedSchedule cpu = HyPas::parse(vectors).toSchedule(geometryOf(64, 64, 64, "NT"), "avx2");
  EXPECT_THAT(cpu.schedule, HasSubstr("register_m=2 register_n=8"));
  EXPECT_THAT(cpu.notes, Contains(HasSubstr("the CPU has no use for")));
}

TEST(HyPasSchedule, NamesTheBrokenRule) {
  auto whole = [](const std::string &changes) {
    HyPas changed = HyPas::parse(changes), base = HyPas::parse(kCaseGHyPas);
    changed.a.merge(base.a);
    changed.b.merge(base.b);
    changed.common.merge(base.common);
    return changed.str();
  };
  std::string wide = "MIC4_PLU0_LIW0_VEW2";
  for (auto [changes, rule] : std::vector<std::pair<std::string, std::string>>{
           {"C_MAC4_SKW7", "no grid of threads"},
           {"C_UNR4", "256 threads (MAC) do not divide A's 32 x 4"},
           {"A_WOS2__C_MAC1_SKW10_UNR4", "64 threads (WOS2)"},
           {"A_WOS1", "WOS needs 1050621 elements"},
           {"C_UFO1_UNR1024", "UFO1 needs k to exceed"},
           {"C_GAL3_ICE17", "bands of width 0"},
           {"A_MIC16__C_MAC1_SKW10_UNR256", "4352 loads in each step"},
           {"A_MIC4", "71168 bytes of LDS"},
           {"A_" + wide + "__B_" + wide + "__C_UNR8_SKW10",
            "the stride 1023 along k; vectors must be contiguous and whole, but B has VEW2 and is "
            "contiguous along k"}})
    EXPECT_THAT([&] { scheduleOf(whole(changes), geometryOf(1023, 1023, 1023)); }, failsWith(rule));
}

TEST(HyPasSchedule, CompletesConstraintsWithoutChangingThem) {
  // With the usual UNR and MAC, the threads could not share the loads of these tiles.
  GemmGeometry large = geometryOf(999, 999, 999);
  HyPas whole = HyPas::parse("A_MIC5__B_MIC1__C_SKW11").completedFor(large, "gfx942");
  EXPECT_THAT(whole.str(), AllOf(HasSubstr("A_MIC5_"), HasSubstr("B_MIC1_"), HasSubstr("_SKW11_")));
  EXPECT_EQ(whole.a.size() + whole.b.size() + whole.common.size(), 27);
  EXPECT_EQ(whole.completedFor(large, "gfx942"), whole);
  EXPECT_THAT([&] { HyPas::parse("B_VEW2").completedFor(large, "gfx942"); },
              failsWith("no HyPas meets the constraints: vectors must be contiguous"));
}

TEST(HyPasSchedule, EveryTunedPairYieldsOne) {
  SKIP_WITHOUT_DATA();
  EXPECT_EQ(GemmList::read(dataFolder() / "gemm/gemm-geometries.txt").cases.size(), 1175);
  std::string printed;
  GemmList list = GemmList::read(dataFolder() / "gemm/geometry-hypas.tsv");
  EXPECT_EQ(list.cases.size(), 1199);
  for (const GemmCase &pair : list.cases) {
    printed += pair.geometry.str() + "\t" + pair.hypas->str() + "\n";
    std::string depth = "tile_k=" + std::to_string(pair.hypas->common.at("UNR")) + " ";
    for (const char *chip : {"gfx942", "sm_90a", "avx512"})
      EXPECT_THAT(pair.hypas->toSchedule(pair.geometry, chip).schedule, HasSubstr(depth));
  }
  EXPECT_TRUE(printed == readFile(dataFolder() / "gemm/geometry-hypas.tsv"));
}

TEST(Lines, AreReadOrRefusedWhateverIsDoneToThem) {
  std::mt19937 random(1);
  std::string alphabet = "0123456789_x- \tABCfm\xFF";
  int read = 0;
  for (int round = 0; round < 6000; ++round) {
    std::string line = round % 2 == 0 ? std::string(kCaseG) + " " + kCaseGHyPas
                                      : "rocblas-bench -m 9 -n 8 -k 7 --lda 9 --batch_count 3 "
                                        "--stride_c 99 --alpha 2 --transposeB T";
    for (int edits = 1 + round % 3; edits > 0; --edits)
      line.replace(random() % line.size(), random() % 2, random() % 12 == 0 ? 14 : random() % 2,
                   alphabet[random() % alphabet.size()]);
    GemmCase parsed;
    try {
      parsed = GemmCase::parse(line);
      parsed.hypas.value_or(HyPas()).toSchedule(parsed.geometry, "gfx942");
    } catch (const Error &) {
      continue;
    }
    ++read;
    EXPECT_EQ(GemmGeometry::parse(parsed.geometry.str()), parsed.geometry) << line;
  }
  EXPECT_GT(read, 100);
}

} // namespace
} // namespace hotshape::test
