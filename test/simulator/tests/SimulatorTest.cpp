#include "hotshape/error.h"
#include "test/codegen/LoweredKernel.h"

#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

namespace hotshape::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int kThreads = 128;

struct Outcome {
  std::vector<int32_t> out = std::vector<int32_t>(kThreads);
  simulator::Counts counts;
};

/// Each thread stores the `%result` of `body`.
Outcome run(const std::string &body, const std::string &chip = "gfx942") {
  std::string text = gpuKernel(body + R"(
    %to = llvm.getelementptr %out[%thread] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
    llvm.store %result, %to : i32, !llvm.ptr<1>)",
                               kThreads);
  std::vector<int32_t> x(kThreads);
  Outcome outcome;
  outcome.counts = simulate(text, findChip(chip), {1, kThreads, 16384}, x, x, outcome.out);
  return outcome;
}

void expectFault(const std::string &body, const std::string &message) {
  EXPECT_THAT([&] { run(body); }, ThrowsMessage<Error>(HasSubstr(message)));
}

/// Threads swap their numbers with the other wave, through slots `words` apart.
std::string swapThroughLds(const std::string &barrier, int words = 1) {
  return llvm::formatv(R"(
    %wave = arith.constant 64 : i32
    %other = arith.xori %thread, %wave : i32
    %mine = llvm.getelementptr %shared[%thread] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, {1}
    %theirs = llvm.getelementptr %shared[%other] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, {1}
    llvm.store %thread, %mine : i32, !llvm.ptr<3>
    {0}
    %result = llvm.load %theirs : !llvm.ptr<3> -> i32
    )",
                       barrier, "!llvm.array<" + std::to_string(words) + " x i32>");
}

void expectExchanged(const Outcome &outcome, int distance) {
  for (int thread = 0; thread < kThreads; ++thread)
    ASSERT_EQ(outcome.out[thread], thread ^ distance);
}

TEST(Simulator, BarriersOrderLds) {
  for (const char *chip : {"gfx906", "gfx942", "gfx1100", "gfx1201"})
    for (const char *barrier : {"gpu.barrier", "amdgpu.lds_barrier"})
      expectExchanged(run(swapThroughLds(barrier), chip), 64);
}

TEST(Simulator, ShufflesExchangeLanes) {
  for (const char *chip : {"gfx942", "gfx1100"}) {
    int wave = findChip(chip).waveSize;
    for (int distance = 1; distance < wave; distance *= 2)
      expectExchanged(run(llvm::formatv(R"(
        %distance = arith.constant {0} : i32
        %width = arith.constant {1} : i32
        %result, %valid = gpu.shuffle xor %thread, %distance, %width : i32)",
                                        distance, wave),
                          chip),
                      distance);
  }
}

TEST(Simulator, CatchesRaces) {
  expectFault(swapThroughLds(""), "LDS race: it writes byte 256, which thread 0 read");
  expectFault(swapThroughLds("gpu.barrier") + "llvm.store %wave, %mine : i32, !llvm.ptr<3>",
              "LDS race: it reads byte 0, which thread 0 wrote");
  expectFault(swapThroughLds("gpu.barrier", 0), "LDS race: it changes byte 0");
}

TEST(Simulator, CatchesABarrierThatSomeThreadsSkip) {
  expectFault(swapThroughLds("%low = arith.cmpi ult, %thread, %wave : i32\n"
                             "scf.if %low { gpu.barrier } else { gpu.barrier }\ngpu.barrier"),
              "only part of the block reaches a barrier");
}

TEST(Simulator, CatchesBadAddresses) {
  expectFault(swapThroughLds("gpu.barrier", 33), "4 bytes at offset 16500 of 16384 in LDS");
  std::string address = "%at = llvm.getelementptr %x[%thread] : (!llvm.ptr<1>, i32) -> "
                        "!llvm.ptr<1>, ",
              load = "\n%result = llvm.load %at : !llvm.ptr<1> -> i32";
  expectFault(address + "i64" + load, "thread 64: out of bounds: 4 bytes at offset 512");
  expectFault(address + "i16" + load, "thread 1: misaligned");
}

TEST(Simulator, CountsBankConflicts) {
  auto lostOnReads = [](int words) {
    return run(swapThroughLds("gpu.barrier", words)).counts.elsewhere.reads.lost;
  };
  EXPECT_EQ(lostOnReads(1), 0);
  EXPECT_EQ(lostOnReads(31), 0);
  EXPECT_EQ(lostOnReads(2), 4);
  EXPECT_EQ(lostOnReads(32), 4 * 31);
}

} // namespace
} // namespace hotshape::test
