// The entry points of hiprtc and comgr. They pass the bitcode on unchanged.
#include "core/Chip.h"
#include "test/simulator/rocm/CodeImage.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace hotshape;

namespace {

const std::vector<std::string> &instructionSets() {
  static const std::vector<std::string> kNames = [] {
    std::vector<std::string> names;
    for (const Chip &chip : allChips())
      if (chip.backend == Backend::Amd)
        names.push_back("amdgcn-amd-amdhsa--" + chip.name);
    return names;
  }();
  return kNames;
}

void addKernels(simulator::CodeImage &image, const char *path) {
  auto buffer = llvm::cantFail(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path)));
  llvm::LLVMContext context;
  auto module = llvm::cantFail(llvm::getLazyBitcodeModule(*buffer, context));
  for (const llvm::Function &function : *module)
    if (function.getCallingConv() == llvm::CallingConv::AMDGPU_KERNEL)
      image.bitcode[function.getName().str()] = buffer->getBuffer();
}

} // namespace

// A program is the string that its code goes into.
extern "C" {

// NOLINTBEGIN(readability-identifier-naming): comgr's own names.
int amd_comgr_get_isa_count(size_t *count) {
  *count = instructionSets().size();
  return 0;
}

int amd_comgr_get_isa_name(size_t index, const char **name) {
  *name = instructionSets().at(index).c_str();
  return 0;
}
// NOLINTEND(readability-identifier-naming)

int hiprtcCreateProgram(std::string **program, const char *, const char *, int, const char **,
                        const char **) {
  *program = new std::string;
  return 0;
}

int hiprtcCompileProgram(std::string *program, int count, const char **options) {
  simulator::CodeImage image;
  for (int index = 0; index < count; ++index) {
    llvm::StringRef option = options[index];
    if (option.consume_front("--offload-arch="))
      image.chip = option;
    else if (option == "-mlink-bitcode-file")
      addKernels(image, options[index + 2]);
  }
  *program = image.write();
  return 0;
}

int hiprtcGetCodeSize(const std::string *program, size_t *size) {
  *size = program->size();
  return 0;
}

int hiprtcGetCode(const std::string *program, char *code) {
  program->copy(code, program->size());
  return 0;
}

int hiprtcDestroyProgram(std::string **program) {
  delete *program;
  return 0;
}
}
