#pragma once

#include "hotshape/builder.h"

#include "mlir/IR/Builders.h"

namespace hotshape {

/// Creates the hs op that `Module::op` describes. Throws an error that names the op.
mlir::Value createOpByName(mlir::OpBuilder &builder, const std::string &name,
                           mlir::ValueRange operands, const std::vector<Attribute> &attributes);

} // namespace hotshape
