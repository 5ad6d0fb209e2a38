#pragma once

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileUtilities.h"

namespace hotshape::codegen {

/// For the tools that read and write only files. The file is removed with this object.
class TemporaryFile {
public:
  explicit TemporaryFile(llvm::StringRef contents = "");

  const char *path() const { return path_.c_str(); }
  std::string read() const;

private:
  std::string path_;
  llvm::FileRemover remover_;
};

} // namespace hotshape::codegen
