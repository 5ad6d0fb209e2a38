#pragma once

#include "core/Layout.h"
#include "dialects/hs/HsDialect.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace hotshape::tile {

constexpr llvm::StringLiteral kKernelAttr = "tile.kernel";
constexpr llvm::StringLiteral kReusableAttr = "tile.reusable";

// The symbols that every expression may use.
constexpr const char *kRow = "i", *kColumn = "j";
constexpr const char *kBlock = "block", *kThread = "thread", *kWave = "wave";

bool isTile(mlir::Type type);
Layout layoutOf(mlir::Type tile);
mlir::RankedTensorType getTileType(const Layout &layout, mlir::Type elementType);

/// In memory, where a bool takes a byte.
inline int64_t bytesOf(mlir::Type elementType) {
  return (elementType.getIntOrFloatBitWidth() + 7) / 8;
}

} // namespace hotshape::tile

#include "dialects/tile/TileDialect.h.inc"
#include "dialects/tile/TileEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tile/TileAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/TileTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/tile/TileOps.h.inc"
