#pragma once

#include "hotshape/error.h"

#include "llvm/Support/Error.h"

namespace hotshape::codegen {

/// The value, or else an `Error` that starts with `context`.
template <typename T>
T valueOrThrow(llvm::Expected<T> expected, const char *context) {
  if (!expected)
    throw Error(std::string(context) + ": " + llvm::toString(expected.takeError()));
  return std::move(*expected);
}

} // namespace hotshape::codegen
