#include "jit/codegen/HostCode.h"

#include "core/Numbers.h"
#include "jit/codegen/Expected.h"

#include "llvm/ExecutionEngine/RuntimeDyld.h"
#include "llvm/ExecutionEngine/SectionMemoryManager.h"

#include <cstring>

using namespace llvm;

namespace hotshape {
namespace {

template <typename Lambda>
uint64_t addressOf(Lambda lambda) {
  return reinterpret_cast<uint64_t>(+lambda);
}

/// What LLVM calls where the processor has no instruction. They are linked into this library, so
/// nothing depends on what the process exports.
uint64_t findSupportFunction(StringRef name) {
  // bf16 is passed in the register that f16 is passed in.
  static const StringMap<uint64_t> kFunctions = {
      {"__extendhfsf2", addressOf([](_Float16 x) { return static_cast<float>(x); })},
      {"__truncsfhf2", addressOf([](float x) { return static_cast<_Float16>(x); })},
      {"__truncdfhf2", addressOf([](double x) { return static_cast<_Float16>(x); })},
      {"__truncsfbf2",
       addressOf([](float x) { return std::bit_cast<_Float16>(floatToBfloat(x)); })},
      {"fma", addressOf([](double a, double b, double c) { return std::fma(a, b, c); })},
      {"fmaf", addressOf([](float a, float b, float c) { return std::fma(a, b, c); })},
      {"hotshape_has_bf16",
       addressOf([]() -> int { return __builtin_cpu_supports("avx512bf16"); })},
      {"hotshape_has_vnni",
       addressOf([]() -> int { return __builtin_cpu_supports("avx512vnni"); })},
      {"memcpy", reinterpret_cast<uint64_t>(&memcpy)},
      {"memmove", reinterpret_cast<uint64_t>(&memmove)},
      {"memset", reinterpret_cast<uint64_t>(&memset)}};
  return kFunctions.lookup(name);
}

} // namespace

class HostCode::Memory : public SectionMemoryManager {
public:
  /// One reservation keeps code and constants within reach of 32-bit offsets.
  Memory() : SectionMemoryManager(nullptr, /*ReserveAlloc=*/true) {}

  uint64_t getSymbolAddress(const std::string &name) override { return findSupportFunction(name); }
};

HostCode::HostCode(std::string_view object, std::string_view entry)
    : memory_(std::make_unique<Memory>()) {
  // The copy is aligned, as the ELF reader needs.
  std::unique_ptr<MemoryBuffer> buffer = MemoryBuffer::getMemBufferCopy(object);
  auto file = codegen::valueOrThrow(object::ObjectFile::createELFObjectFile(*buffer),
                                    "cannot read a CPU kernel");
  if (file->getArch() != Triple(LLVM_HOST_TRIPLE).getArch())
    throw Error("a CPU kernel is for another kind of processor");
  for (const object::SymbolRef &symbol : file->symbols()) {
    StringRef name = codegen::valueOrThrow(symbol.getName(), "cannot read a CPU kernel");
    if ((cantFail(symbol.getFlags()) & object::SymbolRef::SF_Undefined) && !name.empty() &&
        !findSupportFunction(name))
      throw Error("a CPU kernel calls the unknown function " + name.str());
  }
  RuntimeDyld loader(*memory_, *memory_);
  loader.loadObject(*file);
  loader.resolveRelocations();
  std::string problem = loader.getErrorString().str();
  if (loader.hasError() || memory_->finalizeMemory(&problem))
    throw Error("cannot load a CPU kernel: " + problem);
  kernel_ = reinterpret_cast<CpuKernel>(loader.getSymbolLocalAddress(entry));
  if (!kernel_)
    throw Error("a CPU object lacks " + std::string(entry));
}

HostCode::~HostCode() = default;

} // namespace hotshape
