#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <filesystem>

namespace hotshape {

/// Throws an error that names the file.
std::unique_ptr<llvm::MemoryBuffer> readWholeFile(const std::filesystem::path &file);

/// The file appears whole or not at all. Throws an error that names it.
void writeWholeFile(const std::filesystem::path &file,
                    llvm::function_ref<void(llvm::raw_ostream &)> write, unsigned mode = 0666);

} // namespace hotshape
