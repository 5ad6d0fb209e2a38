#pragma once

#include "core/Chip.h"

namespace hotshape {

/// The value of a pass's `chip` option, where nothing stands for this machine's CPU.
inline const Chip &chipNamed(const std::string &name) {
  return name.empty() ? hostChip() : findChip(name);
}

} // namespace hotshape
