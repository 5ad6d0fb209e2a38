#include "test/serving/Network.h"

#include <spawn.h>
#include <sys/wait.h>

namespace fs = std::filesystem;

namespace hotshape::test {
namespace {

using testing::HasSubstr;

class Cache : public Serving {
protected:
  /// Loads the program, runs it in both tiers, and returns the number of compiles.
  int64_t serve(const Program &program = network()) {
    Model model = Model::compile(program, options);
    EXPECT_TRUE(answersRightly(model, program));
    model.waitUntilSettled();
    model.wait({{"batch", 3}});
    EXPECT_TRUE(answersRightly(model, program));
    return model.statistics().kernelsCompiled + model.statistics().plansCompiled;
  }

  pid_t startChild(std::string trouble) {
    std::string program = fs::read_symlink("/proc/self/exe").replace_filename("serving-child");
    std::string cache = options.cache.directory;
    std::array<char *, 5> words{program.data(), options.target.data(), cache.data(),
                                trouble.data()};
    pid_t child = 0;
    EXPECT_EQ(posix_spawn(&child, words[0], nullptr, nullptr, words.data(), environ), 0);
    return child;
  }

  static int statusOf(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  int64_t bytesInCache() {
    int64_t bytes = 0;
    for (const CacheEntry &entry : listCache(options.cache))
      bytes += entry.bytes;
    return bytes;
  }
};

TEST_F(Cache, AfterARestartNothingCompiles) {
  EXPECT_EQ(statusOf(startChild("none")), 0);
  options.allowCompiling = false;
  EXPECT_EQ(serve(), 0);
}

TEST_F(Cache, ListsItsEntriesAndHoldsNoWeights) {
  int64_t compiles = serve();
  std::vector<CacheEntry> entries = listCache(options.cache);
  EXPECT_EQ(entries.size(), compiles);
  auto plan = std::ranges::find(entries, "plan", &CacheEntry::kind);
  ASSERT_NE(plan, entries.end());
  EXPECT_EQ(plan->name, "main(x)");
  EXPECT_LT(plan->bytes, 32 << 10);
}

TEST_F(Cache, OtherWeightsShareKernelsButNeverData) {
  serve(network(1));
  EXPECT_EQ(serve(network(2)), 1);
}

TEST_F(Cache, SaysWhyALookupMissed) {
  serve();
  EXPECT_THAT(log, HasSubstr("cache miss for the plan main(x): it was never stored"));
  EXPECT_THAT(log, HasSubstr("the nearest entry has another variant"));
  writeBundle(network(), folder / "other", {.targets = {"sm_80"}}, options);
  EXPECT_THAT(log, HasSubstr("the nearest entry has another chip"));
}

TEST_F(Cache, DamagedEntriesCostOnlyARecompile) {
  int64_t compiles = serve();
  std::vector<CacheEntry> entries = listCache(options.cache);
  std::string stranger = readBytes(entries.front().file);
  std::vector<std::function<void(std::string &)>> damages{
      [](std::string &bytes) { bytes.resize(bytes.size() / 2); },
      [](std::string &bytes) { bytes[bytes.size() / 2] ^= 1; },
      [](std::string &bytes) { bytes.clear(); }, [&](std::string &bytes) { bytes = stranger; }};
  for (size_t index = 0; index < entries.size(); ++index) {
    std::string bytes = readBytes(entries[index].file);
    damages[index % damages.size()](bytes);
    writeBytes(entries[index].file, bytes);
  }
  EXPECT_EQ(serve(), compiles);
  EXPECT_THAT(log, HasSubstr("is damaged: a checksum does not match"));
  EXPECT_THAT(log, HasSubstr("holds something else"));
  EXPECT_EQ(serve(), 0);
}

TEST_F(Cache, IsPrivateUnlessItIsShared) {
  int64_t compiles = serve();
  auto exposeEntries = [&] {
    for (const CacheEntry &entry : listCache(options.cache)) {
      for (const fs::path &path : {entry.file, entry.file.parent_path()})
        EXPECT_EQ(fs::status(path).permissions() & ~fs::perms::owner_all, fs::perms::none);
      fs::permissions(entry.file, fs::perms::others_write, fs::perm_options::add);
    }
  };
  exposeEntries();
  EXPECT_EQ(serve(), compiles);
  EXPECT_THAT(log, HasSubstr("could have been written by another user"));
  exposeEntries();
  options.cache.shared = true;
  EXPECT_EQ(serve(), 0);
}

TEST_F(Cache, StaysWithinItsBound) {
  options.cache.maxBytes = 30'000;
  Model model = Model::compile(network(), options);
  for (int64_t batch = 1; batch < 10; ++batch) {
    model.wait({{"batch", batch}});
    model.waitUntilSettled();
    EXPECT_LE(bytesInCache(), options.cache.maxBytes);
  }
  EXPECT_LT(listCache(options.cache).size(), model.statistics().kernelsCompiled);
  EXPECT_GT(bytesInCache(), 0);
}

TEST_F(Cache, PruningTakesTheLeastRecentlyUsedAndNothingForeign) {
  serve(network(1));
  serve(network(2));
  std::vector<CacheEntry> entries = listCache(options.cache);
  for (const CacheEntry &entry : entries)
    fs::last_write_time(entry.file, fs::file_time_type::clock::now() - std::chrono::hours(2));
  fs::path foreign = entries.front().file.parent_path() / "notes.entry";
  writeBytes(foreign, "mine");
  serve(network(1));
  CacheOptions smaller = options.cache;
  smaller.maxBytes = bytesInCache() - 1;
  EXPECT_GT(pruneCache(smaller), 0);
  EXPECT_EQ(serve(network(1)), 0);
  int64_t bytes = bytesInCache();
  EXPECT_EQ(clearCache(options.cache), bytes);
  EXPECT_EQ(bytesInCache(), 0);
  EXPECT_EQ(readBytes(foreign), "mine");
}

TEST_F(Cache, ProcessesRaceWhileEntriesArePrunedAndCleared) {
  std::vector<pid_t> children;
  for (const char *trouble : {"none", "none", "tiny-cache", "none", "tiny-cache"})
    children.push_back(startChild(trouble));
  for (pid_t child : children) {
    clearCache(options.cache);
    EXPECT_EQ(statusOf(child), 0);
  }
  for (const CacheEntry &entry : listCache(options.cache))
    EXPECT_NE(entry.kind, "damaged");
}

TEST_F(Cache, AKillInMidWriteCostsOnlyARecompile) {
  EXPECT_EQ(WTERMSIG(statusOf(startChild("killed"))), SIGXFSZ);
  ASSERT_EQ(listCache(options.cache).size(), 1);
  fs::path litter = listCache(options.cache).front().file;
  EXPECT_GT(serve(), 0);
  EXPECT_EQ(serve(), 0);
  fs::last_write_time(litter, fs::file_time_type::clock::now() - std::chrono::hours(2));
  pruneCache(options.cache);
  EXPECT_FALSE(fs::exists(litter));
}

TEST_F(Cache, WorksOnAFullOrReadOnlyDiskAndWithNoHome) {
  // On the CPU, since a GPU's libraries write files of their own.
  options.target = "cpu";
  EXPECT_EQ(statusOf(startChild("full-disk")), 0);
  EXPECT_EQ(bytesInCache(), 0);
  EXPECT_EQ(statusOf(startChild("homeless")), 0);
  fs::create_directory(options.cache.directory = folder / "sealed");
  fs::permissions(options.cache.directory, fs::perms::owner_write, fs::perm_options::remove);
  EXPECT_EQ(statusOf(startChild("read-only")), 0);
}

TEST_F(Cache, AProcessMayExitWhileCompilesAreQueued) {
  EXPECT_EQ(statusOf(startChild("exit-while-compiling")), 0);
  EXPECT_LT(listCache(options.cache).size(), 2000);
}

TEST_F(Cache, AProcessMayForkWhileCompilesAreQueued) {
  // No GPU driver survives a fork.
  options.target = "cpu";
  EXPECT_EQ(statusOf(startChild("fork-while-compiling")), 0);
}

TEST_F(Cache, ForbiddenCompilingIsAClearError) {
  options.allowCompiling = false;
  EXPECT_THAT([&] { serve(); }, failsWith("compiling is forbidden"));
}

} // namespace
} // namespace hotshape::test
