#include "jit/store/BuildId.h"

#include "hotshape/error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <link.h>
#include <span>

namespace hotshape {
namespace {

std::string readBuildId(const char *notes, size_t bytes) {
  for (const char *end = notes + bytes; notes + sizeof(ElfW(Nhdr)) <= end;) {
    const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(notes);
    const char *contents = notes + sizeof(*note) + llvm::alignTo(note->n_namesz, 4);
    if (note->n_type == NT_GNU_BUILD_ID)
      return llvm::toHex(llvm::StringRef(contents, note->n_descsz), /*LowerCase=*/true);
    notes = contents + llvm::alignTo(note->n_descsz, 4);
  }
  return {};
}

int visitLoadedFile(dl_phdr_info *file, size_t, void *result) {
  std::span segments(file->dlpi_phdr, file->dlpi_phnum);
  auto here = reinterpret_cast<uintptr_t>(&visitLoadedFile) - file->dlpi_addr;
  if (llvm::none_of(segments, [&](const ElfW(Phdr) & segment) {
        return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
      }))
    return 0;
  auto &id = *static_cast<std::string *>(result);
  for (const ElfW(Phdr) &segment : segments)
    if (segment.p_type == PT_NOTE && id.empty())
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
      id = readBuildId(reinterpret_cast<const char *>(file->dlpi_addr + segment.p_vaddr),
                       segment.p_memsz);
  return 1;
}

} // namespace

const std::string &compilerBuildId() {
  static const std::string kId = [] {
    std::string id;
    dl_iterate_phdr(visitLoadedFile, &id);
    if (id.empty())
      throw Error("Hotshape was linked without --build-id, so it cannot tell its own code");
    return id;
  }();
  return kId;
}

} // namespace hotshape
