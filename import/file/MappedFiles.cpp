#include "import/file/MappedFiles.h"

#include "hotshape/error.h"
#include "import/file/Model.h"

#include "llvm/Support/MemoryBuffer.h"

#include <mutex>
#include <sys/mman.h>

namespace hotshape::onnx {
namespace {

namespace fs = std::filesystem;

struct Mappings {
  std::mutex mutex;
  std::vector<std::weak_ptr<llvm::MemoryBuffer>> files;
};

Mappings &mappings() {
  static auto *all = new Mappings;
  return *all;
}

} // namespace

Bytes mapFile(const fs::path &file) {
  std::error_code status;
  if (!fs::is_regular_file(file, status))
    throw Error("cannot read '" + file.string() +
                "': " + (status ? status.message() : "it is not a regular file"));
  auto buffer = llvm::MemoryBuffer::getFile(file.string(), /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  if (!buffer)
    throw Error("cannot read '" + file.string() + "': " + buffer.getError().message());
  std::shared_ptr<llvm::MemoryBuffer> owner = std::move(*buffer);
  std::scoped_lock lock(mappings().mutex);
  std::erase_if(mappings().files, [](const auto &weak) { return weak.expired(); });
  mappings().files.push_back(owner);
  return {owner->getBuffer(), owner};
}

void releaseMappedPages() {
  std::scoped_lock lock(mappings().mutex);
  for (const std::weak_ptr<llvm::MemoryBuffer> &weak : mappings().files)
    // LLVM reads a small file into the heap. Its own `dontNeedIfMmap` does nothing with glibc.
    if (std::shared_ptr<llvm::MemoryBuffer> file = weak.lock();
        file && file->getBufferKind() == llvm::MemoryBuffer::MemoryBuffer_MMap)
      madvise(const_cast<char *>(file->getBufferStart()), file->getBufferSize(), MADV_DONTNEED);
}

} // namespace hotshape::onnx
