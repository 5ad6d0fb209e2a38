#include "test/gemm/Support.h"

#include <random>

namespace hotshape::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kNone = -1;

std::string solutionText(int index, const std::string &predicate = "{type: TruePred}") {
  return "- {name: s" + std::to_string(index) + ", index: " + std::to_string(index) +
         ", hardwarePredicate: {type: TruePred}, problemPredicate: " + predicate +
         ",\n   problemType: {}, ideals: {8: " + std::to_string(100 + index) +
         "}, sizeMapping: {macroTile: [" + std::to_string(16 << index) +
         ", 16, 1], threadTile: [2, 2],\n   workGroup: [16, 16, 1], depthU: 8, globalSplitU: 1, "
         "workGroupMapping: 1, workspaceSizePerElemC: 4}}\n";
}

/// Solutions 0, 1 and 2, of which the last has the predicate.
std::string libraryText(const std::string &root,
                        const std::string &predicate = "{type: TruePred}") {
  return "solutions:\n" + solutionText(0) + solutionText(1) + solutionText(2, predicate) +
         "library: " + root + "\n";
}

TensileLibrary load(const std::string &text) {
  return TensileLibrary::load(writeScratchFile("library.yaml", text));
}

int64_t pick(const TensileLibrary &library, const GemmGeometry &geometry,
             const TensileQuery &query = {}) {
  const TensileSolution *solution = library.findBestSolution(geometry, query);
  EXPECT_EQ(library.findBestSolution(geometry, query), solution);
  return solution ? solution->index : kNone;
}

std::string matching(const std::string &distance, const std::string &table) {
  return "{type: Matching, distance: " + distance +
         ", properties: [{type: FreeSizeA}, {type: BoundSize}], table: [" + table + "]}";
}

TEST(Tensile, RowsGoOnPastAnEmptyAnswer) {
  TensileLibrary library = load(libraryText(R"({type: Hardware, rows: [
    {predicate: {type: AMDGPU, value: {type: Processor, value: gfx942}}, library:
      {type: ProblemMap, property: {type: OperationIdentifier},
       map: {Contraction_l_Alik_Bljk_Cijk_Dijk: {type: Single, index: 1},
             Contraction_l_Alik_Bjlk_Cijk_Dijk: {type: Single, index: -1}}}},
    {predicate: {type: AMDGPU, value: {type: TargetProcessor, value: gfx900}},
     library: {type: Single, index: 0}}]})"));
  EXPECT_EQ(pick(library, geometryOf(4, 4, 4, "TN"), {"gfx942:xnack-"}), 1);
  EXPECT_EQ(pick(library, geometryOf(4, 4, 4, "TT"), {"gfx942"}), 0);
  EXPECT_EQ(pick(library, geometryOf(4, 4, 4, "NN"), {"gfx942"}), 0);
  EXPECT_EQ(pick(library, geometryOf(4, 4, 4, "TN"), {"gfx803"}), kNone);
  GemmGeometry byRows = geometryOf(4, 4, 4, "NT");
  byRows.columnMajor = false;
  EXPECT_EQ(pick(library, byRows, {"gfx942"}), 1);
}

TEST(Tensile, MatchingTakesTheNearestEntryThatAnswers) {
  std::string table = "{key: [16, 16], index: 0}, {key: [10, 20], index: 1}, "
                      "{key: [10, 10], value: {type: Single, index: 2}}";
  auto nearest = [&](const std::string &distance, int64_t m, int64_t k) {
    return pick(load(libraryText(matching(distance, table), "{type: FalsePred}")),
                geometryOf(m, 1, k));
  };
  EXPECT_EQ(nearest("Euclidean", 10, 10), 0);
  EXPECT_EQ(nearest("Manhattan", 10, 10), 1);
  EXPECT_EQ(nearest("Ratio", 13, 1000), 1);
  EXPECT_EQ(nearest("Equality", 16, 16), 0);
  EXPECT_EQ(nearest("Equality", 16, 17), kNone);
  auto tie = [](const std::string &speed) {
    return pick(load(libraryText(matching("Euclidean", "{key: [9, 9], index: 1, speed: 5}, "
                                                       "{key: [7, 7], index: 0, speed: " +
                                                           speed + "}"))),
                geometryOf(8, 1, 8));
  };
  EXPECT_EQ(tie("5.5"), 0);
  EXPECT_EQ(tie("5"), 1);
}

TEST(Tensile, GranularityTreesAndPlaceholdersChoose) {
  TensileLibrary granular = load(libraryText("{type: GranularitySelection, indices: [0, 1, 2], "
                                             "exact: [{key: [64, 32, 1, 8], value: 0}]}"));
  EXPECT_EQ(pick(granular, geometryOf(64, 32, 8)), 0);
  EXPECT_EQ(pick(granular, geometryOf(64, 16, 8)), 2);
  EXPECT_EQ(pick(granular, geometryOf(96, 16, 8)), 1);
  writeScratchFile("sibling.yaml", libraryText("{type: Single, index: 2}"));
  TensileLibrary tree = load(libraryText(R"({type: DecisionTree, features: [{type: FreeSizeB}],
    nullValue: {type: Placeholder, value: sibling},
    trees: [{value: {type: Single, index: 1}, tree: [
      {featureIdx: 0, threshold: 4, nextIdxLTE: -1, nextIdxGT: 1},
      {featureIdx: 0, threshold: 8, nextIdxLTE: -2, nextIdxGT: 0}]}]})"));
  EXPECT_EQ(pick(tree, geometryOf(1, 8, 1)), 1);
  EXPECT_EQ(pick(tree, geometryOf(1, 4, 1)), 2);
  EXPECT_EQ(pick(tree, geometryOf(1, 9, 1)), 2);
  EXPECT_THAT([] { pick(load(libraryText("{type: Placeholder, value: library}")), {}); },
              failsWith("placeholders nest deeper"));
}

TEST(Tensile, PredicatesSeeTheProblem) {
  GemmGeometry geometry =
      GemmGeometry::parse("tC0_tA0_tB0_colMaj1_m12_n10_k7_lda16_ldb7_ldc12_ws360_f32_batch3");
  auto holds = [&](const std::string &predicate) {
    return pick(load(libraryText("{type: Single, index: 2}", "{type: " + predicate + "}")),
                geometry, {.computeUnits = 60, .beta = 0}) == 2;
  };
  // Each holds with the first value, and not with the second.
  for (const auto &[start, yes, no] : std::vector<std::array<std::string, 3>>{
           {"Free0SizeMultiple", "4", "5"},
           {"Free1SizeMultiple", "5", "4"},
           {"BoundSizeMultiple, index: -1", "7", "0"},
           {"BatchSizeEqual", "3", "1"},
           {"LeadingFree1SizesGreaterOrEqual", "10", "11"},
           {"GlobalSplitUCheckMinK", "7", "8"},
           {"MaxProblemSizeGreaterThan", "11", "12"},
           {"SizeLessThan, index: 2", "4", "3"},
           {"SizeInRange, index: 3", "{min: 7, max: 8}", "{min: 1, max: 7}"},
           {"StrideAEqual, index: 1", "16", "12"},
           {"TypesEqual", "[Float, Float, Float, Float]", "[Float, Float, Half, Float]"},
           {"HighPrecisionAccumulate", "false", "true"},
           {"StridedBatched", "true", "false"},
           {"CUCount", "60", "64"},
           {"AlphaValue", "'1'", "'-1'"},
           {"BetaValue", "Any", "1"},
           {"BufferStoreOffsetLimitCheck", "89478485", "89478486"},
           {"AIGreaterThanEqual", "1.5", "1.6"},
           {"Not", "{type: BetaOne}", "{type: BetaZero}"},
           {"Or", "[{type: FalsePred}, {type: WorkspaceCheck}]", "[]"},
           {"And", "[]", "[{type: TruePred}, {type: CUEfficiency}]"}}) {
    EXPECT_TRUE(holds(start + ", value: " + yes)) << start;
    EXPECT_FALSE(holds(start + ", value: " + no)) << start;
  }
  --geometry.workspace;
  EXPECT_FALSE(holds("WorkspaceCheck"));
}

TEST(Tensile, NamesWhatItCannotRead) {
  std::string laughs = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 12; ++level) {
    std::string below = "*a" + std::to_string(level - 1), name = "a" + std::to_string(level);
    laughs +=
        name + ": &" + name + " [" + below + ", " + below + ", " + below + ", " + below + "]\n";
  }
  for (auto [text, message] : std::vector<std::pair<std::string, std::string>>{
           {libraryText("{type: Oracle}"), "unknown library node 'Oracle'"},
           {libraryText("{type: Single, index: 0}", "{type: FullMoon}"),
            "solution 2: unknown predicate 'FullMoon'"},
           {libraryText(matching("JSD", "")), "unknown distance 'JSD'"},
           {libraryText("{type: Single, index: 3}"), "the index 3 names no solution"},
           {libraryText("{type: Single, index: one}"), "'index' must be a whole number"},
           {libraryText("{type: Placeholder, value: ../other}"), "in the same folder"},
           {"- {MinimumRequiredVersion: 4.33.0}\n- aldebaran\n", "logic files"},
           {"library: {}\nsolutions: [\n", "line 2"},
           {"", "expected a map with 'solutions'"},
           {laughs, "aliases expand beyond the limit"},
           {"a: " + std::string(100000, '['), "200 levels"},
           {"\x81\xA1x" + std::string(100000, '\x91'), "200 levels"},
           {"\x81\xA1x\xDD\xFF\xFF\xFF\xFF", "unexpected end of input"}})
    EXPECT_THAT([&] { load(text); }, failsWith(message)) << text.substr(0, 100);
}

TEST(Tensile, ReadsYamlAsItIsSaved) {
  std::string text =
      "\xEF\xBB\xBF---\nshared: &one {type: Single, index: 1}\n\n" + libraryText("*one");
  for (size_t end = text.find('\n'); end != std::string::npos; end = text.find('\n', end + 2))
    text.insert(end, "\r");
  EXPECT_EQ(pick(load(text), geometryOf(1, 1, 1)), 1);
}

TEST(Tensile, ReadsMessagePack) {
  using namespace std::string_literals;
  std::string packed = "\x82\xA9solutions\x90\xA7library\x82\xA4type\xA6Single\xA5index";
  writeScratchFile("packed.dat", packed + "\xFF");
  EXPECT_EQ(pick(TensileLibrary::load(scratchFolder() / "packed"), geometryOf(1, 1, 1)), kNone);
  EXPECT_THAT([&] { load(packed + "\x07"); }, failsWith("the index 7 names no solution"));
}

TEST(Tensile, ADamagedFileIsReadOrRefused) {
  std::vector<std::string> samples = {libraryText(matching("Ratio", "{key: [1, 2], index: 2}"),
                                                  "&p {type: SizeEqual, index: 0, value: 4}")};
  if (!dataFolder().empty())
    for (const char *name : {"SampleTensileKernels.dat", "SampleTensileKernels.yaml"})
      samples.push_back(readFile(dataFolder() / "tensile" / name));
  const char *seeds = std::getenv("HOTSHAPE_TEST_FUZZ_ROUNDS");
  std::mt19937 random(1);
  std::string alphabet = "0019-:,[]{}&*!|>'\"#?%\\ \n\t";
  int read = 0;
  for (int round = 0; round < (seeds ? std::stoi(seeds) : 1500); ++round) {
    std::string text = samples[round % samples.size()];
    for (int edits = 1 + round % 4; edits > 0; --edits)
      text.replace(random() % text.size(), random() % 2, random() % 2,
                   random() % 4 == 0 ? static_cast<char>(random())
                                     : alphabet[random() % alphabet.size()]);
    // Some file systems flush a file that is overwritten.
    std::filesystem::remove(scratchFolder() / "library.yaml");
    try {
      TensileLibrary library = load(text);
      ++read;
      if (const TensileSolution *solution = library.findBestSolution(geometryOf(4, 4, 4)))
        EXPECT_THAT(solution->toSchedule(F32, "gfx942").schedule, HasSubstr("tile_m="));
    } catch (const Error &error) {
      EXPECT_STRNE(error.what(), "");
    }
  }
  EXPECT_GT(read, 50);
}

TEST(Tensile, CaseTGivesItsFourNamesFromBothFiles) {
  SKIP_WITHOUT_DATA();
  for (const char *name : {"SampleTensileKernels.yaml", "SampleTensileKernels.dat"}) {
    TensileLibrary library = TensileLibrary::load(dataFolder() / "tensile" / name);
    for (auto [transposes, letters] : {std::pair("NN", "Ailk_Bljk"),
                                       {"NT", "Ailk_Bjlk"},
                                       {"TN", "Alik_Bljk"},
                                       {"TT", "Alik_Bjlk"}}) {
      GemmGeometry geometry = geometryOf(4, 4, 4, transposes);
      geometry.batch = 2;
      const TensileSolution *solution = library.findBestSolution(geometry, {.beta = 1.5});
      ASSERT_TRUE(solution);
      EXPECT_EQ(solution->name, "Cijk_" + std::string(letters) + "_SB_MT128x128x08_K1");
    }
  }
}

TEST(Tensile, KernelsLiteGivesTheKnownAnswersFromBothFiles) {
  SKIP_WITHOUT_DATA();
  for (const char *name : {"KernelsLite.yaml", "KernelsLite.dat"}) {
    TensileLibrary library = TensileLibrary::load(dataFolder() / "tensile" / name);
    EXPECT_EQ(library.solutions().size(), 162);
    EXPECT_EQ(pick(library, geometryOf(4, 4, 4), {"gfx900"}), 61);
    EXPECT_EQ(pick(library, geometryOf(4, 4, 4, "NT"), {"gfx900"}), 123);
    EXPECT_EQ(pick(library, geometryOf(1024, 1024, 1024), {"gfx942"}), 111);
    EXPECT_EQ(pick(library, geometryOf(81, 71, 58, "TN"), {"gfx90a"}), 100);
    EXPECT_EQ(pick(library, geometryOf(400, 500, 600), {"gfx1030"}), 40);
    EXPECT_EQ(pick(library, geometryOf(1, 1, 1), {"gfx1030"}), kNone);
    EXPECT_EQ(pick(library, geometryOf(400, 500, 600), {"gfx803"}), kNone);
  }
}

} // namespace
} // namespace hotshape::test
