// Finds a causal mask in an attention's bias, so that the kernel can skip the keys that it hides.
#pragma once

#include "passes/linalg/Lowerings.h"

namespace hotshape {

/// The operands of a causal `plan.attention`. They are null if the bias hides no such keys.
struct CausalOperands {
  mlir::Value reach, spoilt;
  /// Whether the bias adds nothing else, and the chip's kernel can apply the mask by itself.
  bool replacesBias = false;
};

CausalOperands lowerCausalMask(hs::AttentionOp op, const OpContext &context);

} // namespace hotshape
