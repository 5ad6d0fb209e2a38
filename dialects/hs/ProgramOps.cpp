// The rules, folders and text of constants, shape arithmetic and control.
#include "dialects/hs/Checks.h"
#include "dialects/hs/DataFlowOps.h"
#include "dialects/hs/Rules.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "dialects/hs/ProgramOps.cpp.inc"

namespace hotshape::hs {

void HsDialect::registerProgramOps() {
  addOperations<
#define GET_OP_LIST
#include "dialects/hs/ProgramOps.cpp.inc"
      >();
  registerDataFlowOps(*this);
}

namespace {

TensorType getLiteralType(ElementsAttr value) {
  ShapedType type = value.getShapedType();
  return TensorType::get(SizeList(type.getShape().begin(), type.getShape().end()),
                         type.getElementType());
}

void checkResource(DenseResourceElementsAttr resource, TensorType type) {
  std::string name = "the resource '" + resource.getRawHandle().getKey().str() + "'";
  const AsmResourceBlob *blob = resource.getRawHandle().getBlob();
  if (!blob)
    throw Error("names " + name + ", which has no data");
  size_t bytes = resource.getNumElements() * byteSize(type.getElement());
  if (blob->getData().size() != bytes)
    refuse(Twine(bytes) + " bytes in " + name, Twine(blob->getData().size()));
  if (type.getElement() == ElementType::Bool &&
      llvm::any_of(blob->getData(), [](uint8_t byte) { return byte > 1; }))
    throw Error("expects only the bytes 0 and 1 in " + name);
}

} // namespace

Operation *HsDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                          Location location) {
  if (auto sizes = dyn_cast<SizeListAttr>(value))
    return SizesOp::create(builder, location, type, sizes);
  if (auto elements = dyn_cast<ElementsAttr>(value))
    return LiteralOp::create(builder, location, type, elements);
  return nullptr;
}

TensorType LiteralOp::inferType() {
  if (!isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(getValue()) ||
      !isa<RankedTensorType>(getValue().getType()) || !getValue().getShapedType().hasStaticShape())
    throw Error("expects a dense or dense_resource tensor with constant sizes");
  TensorType type = getLiteralType(getValue());
  type.check();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(getValue()))
    checkResource(resource, type);
  return type;
}

ParseResult LiteralOp::parse(OpAsmParser &parser, OperationState &state) {
  SMLoc start = parser.getCurrentLocation();
  ElementsAttr value;
  if (parser.parseAttribute(value) || parser.parseOptionalAttrDict(state.attributes))
    return failure();
  if (!value.getShapedType().hasStaticShape())
    return parser.emitError(start, "expected a tensor with constant sizes");
  state.getOrAddProperties<Properties>().value = value;
  state.addTypes(getLiteralType(value));
  return success();
}

void LiteralOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getValue();
  printer.printOptionalAttrDict((*this)->getDiscardableAttrDictionary().getValue());
}

OpFoldResult LiteralOp::fold(FoldAdaptor) { return getValue(); }

TensorType IotaOp::inferType() {
  expectDomain(getType(), ElementDomain::Number);
  detail::resolveAxis(getAlong(), getResult());
  return getType();
}

TensorType SizesOp::inferType() {
  expectGivenSymbols(*this, getValues());
  SizeList shape;
  if (getType().getRank() > 0 || getValues().size() != 1)
    shape.push_back(std::ssize(getValues()));
  return getTensorType(getContext(), shape, ElementType::I64);
}

OpFoldResult SizesOp::fold(FoldAdaptor) { return getValuesAttr(); }

TensorType ShapeOfOp::inferType() {
  return getTensorType(getContext(), SizeExpr(getInput().getType().getRank()), ElementType::I64);
}

OpFoldResult ShapeOfOp::fold(FoldAdaptor) {
  return foldToSizes(getType(), getInput().getType().getShape());
}

LogicalResult RequireOp::verify() {
  return reportErrors(*this,
                      [&] { expectGivenSymbols(*this, {getCondition().lhs, getCondition().rhs}); });
}

LogicalResult SelectModuleOp::verify() {
  return reportErrors(*this, [&] {
    if ((*this)->getParentOfType<LoopOp>())
      throw Error("cannot be inside hs.loop");
    if (getSubmodules().empty())
      refuse("at least one submodule", "none");
    for (Type type : getType().getTypes())
      expectGivenSymbols(*this, cast<TensorType>(type).getShape());
  });
}

LogicalResult SelectModuleOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return reportErrors(*this, [&] { getCases(*this, symbols); });
}

SmallVector<Type> inferStepTypes(ValueRange carried, ValueRange stacks) {
  if (stacks.empty())
    refuse("a tensor to go over", "none");
  SmallVector<Type> types(carried.getTypes());
  for (Value stack : stacks) {
    TensorType type = typeOf(stack), first = typeOf(stacks.front());
    if (type.getRank() == 0)
      refuse("an axis to go over", type.str());
    expectEqualSizes(first.getSize(0), type.getSize(0), "first sizes", first, type);
    types.push_back(type.withShape(type.getShape().drop_front()));
  }
  return types;
}

SmallVector<Type> inferLoopTypes(ValueRange carried, ValueRange stacks, ValueRange yielded) {
  if (yielded.size() < carried.size())
    refuse("a next value for each of the " + Twine(carried.size()) + " carried",
           Twine(yielded.size()));
  for (auto [value, next] : llvm::zip(carried, yielded))
    if (value.getType() != next.getType())
      refuse("a carried value to stay " + typeOf(value).str(), typeOf(next).str());
  SmallVector<Type> types(carried.getTypes());
  for (Value output : yielded.drop_front(carried.size())) {
    SizeList shape = {typeOf(stacks.front()).getSize(0)};
    llvm::append_range(shape, typeOf(output).getShape());
    TensorType stacked = typeOf(output).withShape(shape);
    stacked.check();
    types.push_back(stacked);
  }
  return types;
}

LogicalResult LoopOp::verifyRegions() {
  return reportErrors(*this, [&] {
    Block &body = getBody().front();
    if (!llvm::equal(body.getArgumentTypes(), inferStepTypes(getCarried(), getStacks())))
      throw Error("expects a body that takes the carried values, then a row of each other operand");
    if (body.empty() || !isa<YieldOp>(body.back()))
      throw Error("expects a body that ends in hs.yield");
    if (!llvm::equal(getResultTypes(),
                     inferLoopTypes(getCarried(), getStacks(), body.back().getOperands())))
      throw Error("expects as results the carried values, then the outputs with a new first axis");
  });
}

TensorType GetTupleElemOp::inferType() {
  TupleType tuple = getTuple().getType();
  if (getIndex() < 0 || getIndex() >= std::ssize(tuple))
    refuse("an index in [0, " + Twine(tuple.size()) + ")", Twine(getIndex()));
  return cast<TensorType>(tuple.getType(getIndex()));
}

ParseResult GetTupleElemOp::parse(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::UnresolvedOperand operand;
  int64_t index = 0;
  TupleType tuple;
  if (parser.parseOperand(operand) || parser.parseLSquare() || parser.parseInteger(index) ||
      parser.parseRSquare() || parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(tuple) || parser.resolveOperand(operand, tuple, state.operands))
    return failure();
  if (index < 0 || index >= std::ssize(tuple))
    return parser.emitError(parser.getNameLoc())
           << "expects an index in [0, " << tuple.size() << "), but got " << index;
  state.getOrAddProperties<Properties>().index = parser.getBuilder().getI64IntegerAttr(index);
  state.addTypes(tuple.getType(index));
  return success();
}

void GetTupleElemOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getTuple() << '[' << getIndex() << ']';
  printer.printOptionalAttrDict((*this)->getDiscardableAttrDictionary().getValue());
  printer << " : " << getTuple().getType();
}

} // namespace hotshape::hs
