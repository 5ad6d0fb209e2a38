#include "dialects/tile/TileOps.h"

#include "hotshape/error.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/tile/TileDialect.cpp.inc"
#include "dialects/tile/TileEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tile/TileAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/TileTypes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/tile/TileOps.cpp.inc"

namespace hotshape::tile {
namespace {

LogicalResult verifyElements(Operation *op, Type memory, Type tile) {
  auto buffer = dyn_cast<BufferType>(getElementTypeOrSelf(memory));
  if (!buffer || buffer.getElementType() != getElementTypeOrSelf(tile))
    return op->emitOpError() << "expects a buffer of " << getElementTypeOrSelf(tile) << ", but got "
                             << memory;
  return success();
}

} // namespace

void TileDialect::initialize() {
  addAttributes<LayoutAttr, KernelAttr>();
  addTypes<BufferType, ViewType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/tile/TileOps.cpp.inc"
      >();
}

bool isTile(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 2 && isa_and_nonnull<LayoutAttr>(tensor.getEncoding());
}

Layout layoutOf(Type tile) {
  return Layout::parse(cast<LayoutAttr>(cast<RankedTensorType>(tile).getEncoding()).getDigits());
}

RankedTensorType getTileType(const Layout &layout, Type elementType) {
  return RankedTensorType::get({layout.extent(0), layout.extent(1)}, elementType,
                               LayoutAttr::get(elementType.getContext(), layout.str()));
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError, StringRef digits) {
  try {
    Layout::parse(digits);
  } catch (const Error &error) {
    return emitError() << error.what();
  }
  return success();
}

LogicalResult LoadOp::verify() { return verifyElements(*this, getSource().getType(), getType()); }

LogicalResult StoreOp::verify() {
  return verifyElements(*this, getTarget().getType(), getTile().getType());
}

LogicalResult ReduceOp::verify() {
  if (getTiles().empty() || getNumResults() != getTiles().size() ||
      getBody().getNumArguments() != 2 * getTiles().size())
    return emitOpError("expects one result and two arguments of the body for each tile");
  Layout layout = layoutOf(getTiles().front().getType());
  for (auto [tile, result] : llvm::zip(getTiles(), getResults())) // (C1)
    if (layoutOf(tile.getType()) != layout ||
        layoutOf(result.getType()) != layout.rows(getWithinThreads()))
      return emitOpError() << "expects tiles of the layout \"" << layout.str()
                           << "\" and results of the layout \""
                           << layout.rows(getWithinThreads()).str() << "\"";
  return success();
}

} // namespace hotshape::tile
