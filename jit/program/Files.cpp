#include "jit/program/Files.h"

#include "hotshape/error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"

#include <random>

namespace hotshape {

std::unique_ptr<llvm::MemoryBuffer> readWholeFile(const std::filesystem::path &file) {
  auto buffer = llvm::MemoryBuffer::getFile(file.string());
  if (!buffer)
    throw Error("cannot read '" + file.string() + "': " + buffer.getError().message());
  return std::move(*buffer);
}

void writeWholeFile(const std::filesystem::path &file,
                    llvm::function_ref<void(llvm::raw_ostream &)> write, unsigned mode) {
  // Not llvm::writeToOutput: it ends the process when the disk is full, and takes over signals.
  // Not createUniqueFile, which would replace each % in the path.
  std::string temporary = file.string() + "." + llvm::utohexstr(std::random_device()()) + ".tmp";
  int descriptor = -1;
  std::error_code error = llvm::sys::fs::openFileForWrite(
      temporary, descriptor, llvm::sys::fs::CD_CreateNew, llvm::sys::fs::OF_None, mode);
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
