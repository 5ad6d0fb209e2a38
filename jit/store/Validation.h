// The runtime follows a plan's numbers unchecked, so a stored plan is checked once, as it is read.
#pragma once

#include "jit/service/Engine.h"

namespace hotshape {

/// Throws unless every number in the plan refers to something that it has.
void validatePlan(const CompiledPlan &compiled);

/// Throws unless the plan has this kernel.
const Plan::Kernel &kernelOf(const Plan &plan, int kernel);
/// Throws unless each entry, whose job has its image, fits every launch of its kernel.
void validateCode(const CompiledPlan &compiled, std::span<const CatalogEntry> entries);

} // namespace hotshape
