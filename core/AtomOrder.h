#pragma once

#include "core/SizeExpr.h"

namespace hotshape {

/// The order of a term's factors.
inline bool atomBefore(const SizeExpr::Atom &lhs, const SizeExpr::Atom &rhs) {
  return compareAtoms(lhs, rhs) < 0;
}

} // namespace hotshape
