// Attributes with which the lowering tells the kernel generator about a product on the CPU. They
// change its speed, and never its meaning.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace hotshape {

/// Many elements of the first factor are likely to be zero.
constexpr llvm::StringLiteral kSparseHint = "plan.sparse";
/// Unsigned bytes meet signed ones, and both lie in fours along the innermost loop.
constexpr llvm::StringLiteral kBytesHint = "plan.bytes";

} // namespace hotshape
