#include "jit/codegen/TemporaryFile.h"

#include "hotshape/error.h"

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;

namespace hotshape::codegen {

TemporaryFile::TemporaryFile(StringRef contents) {
  SmallString<128> path;
  int descriptor = -1;
  std::error_code problem = sys::fs::createTemporaryFile("hotshape", "tmp", descriptor, path);
  if (!problem) {
    path_ = path.str();
    remover_.setFile(path_);
    raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
    stream << contents;
    stream.close();
    problem = stream.error();
    stream.clear_error();
  }
  if (problem)
    throw Error("cannot write a temporary file (TMPDIR names the folder): " + problem.message());
}

std::string TemporaryFile::read() const {
  auto buffer = MemoryBuffer::getFile(path_);
  if (!buffer)
    throw Error("cannot read " + path_ + ": " + buffer.getError().message());
  return (*buffer)->getBuffer().str();
}

} // namespace hotshape::codegen
