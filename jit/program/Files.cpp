#include "jit/program/Files.h"

#include "hotshape/error.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"

namespace hotshape {

std::unique_ptr<llvm::MemoryBuffer> readWholeFile(const std::filesystem::path &file) {
  auto buffer = llvm::MemoryBuffer::getFile(file.string());
  if (!buffer)
    throw Error("cannot read '" + file.string() + "': " + buffer.getError().message());
  return std::move(*buffer);
}

void writeWholeFile(const std::filesystem::path &file,
                    llvm::function_ref<void(llvm::raw_ostream &)> write) {
  // Not llvm::writeToOutput: it ends the process when the disk is full, and takes over signals.
  llvm::SmallString<128> temporary;
  int descriptor = -1;
  std::error_code error =
      llvm::sys::fs::createUniqueFile(file.string() + ".%%%%%%.tmp", descriptor, temporary);
  if (!error) {
    llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
    write(stream);
    stream.close();
    error = stream.error();
    stream.clear_error();
    if (!error)
      error = llvm::sys::fs::rename(temporary, file.string());
    if (error)
      std::ignore = llvm::sys::fs::remove(temporary);
  }
  if (error)
    throw Error("cannot write '" + file.string() + "': " + error.message());
}

} // namespace hotshape
