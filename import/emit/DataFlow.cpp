// The emitter's part in sizes, branches and loops that data decides.
#include "dialects/hs/DataFlowOps.h"
#include "import/emit/Algebra.h"
#include "import/emit/KnownValues.h"

#include "llvm/Support/SaveAndRestore.h"

namespace hotshape::onnx {
namespace {

/// Each may cut the program into one more stage.
constexpr size_t kMaxDataSymbols = 2048;

void checkSameKind(mlir::Value one, mlir::Value other, const llvm::Twine &what) {
  hs::TensorType first = hs::typeOf(one), second = hs::typeOf(other);
  check(first.getRank() == second.getRank() && first.getElement() == second.getElement(),
        "it is decided at call time, so " + what +
            " must have one rank and element type, but are " + first.str() + " and " +
            second.str());
}

/// Equal for values that the same few ops compute from the same tensors.
void addRecipe(std::vector<const void *> &recipe, mlir::Value value, int depth = 0) {
  constexpr int kMaxDepth = 6;
  constexpr size_t kMaxLength = 256;
  auto op = value.getDefiningOp<hs::TensorOp>();
  if (!op || depth == kMaxDepth || recipe.size() > kMaxLength)
    return recipe.push_back(value.getAsOpaquePointer());
  recipe.insert(recipe.end(),
                {op->getName().getAsOpaquePointer(), op->getAttrDictionary().getAsOpaquePointer(),
                 value.getType().getAsOpaquePointer()});
  for (mlir::Value operand : op->getOperands())
    addRecipe(recipe, operand, depth + 1);
  recipe.push_back(nullptr);
}

std::vector<const void *> recipeOf(Value value) {
  std::vector<const void *> recipe;
  addRecipe(recipe, value.ir());
  return recipe;
}

} // namespace

bool Emitter::isInLoop() const {
  for (mlir::Operation *op = builder_.getInsertionBlock()->getParentOp(); op;
       op = op->getParentOp())
    if (mlir::isa<hs::LoopOp, hs::WhileOp>(op))
      return true;
  return false;
}

bool Emitter::canWait() const {
  mlir::Operation *parent = builder_.getInsertionBlock()->getParentOp();
  return speculation == 0 && !mlir::isa<hs::LoopOp>(parent) &&
         !parent->getParentOfType<hs::LoopOp>();
}

SizeExpr Emitter::addDataSymbol(mlir::Location node) {
  if (dataSymbols_.size() >= kMaxDataSymbols)
    throw LimitExceeded("more sizes depend on data than the limit of " +
                        std::to_string(kMaxDataSymbols));
  std::string stem = hs::getNodeName(node).str() + "_size", name = stem;
  for (int copy = 2; known_.ranges.contains(name) || dataSymbols_.contains(name); ++copy)
    name = stem + std::to_string(copy);
  dataSymbols_.emplace(name, dataSymbols_.size());
  mlir::NamedAttrList names(function_->getAttrOfType<mlir::DictionaryAttr>(hs::kDataDimsAttr));
  names.set(name, builder_.getUnitAttr());
  function_->setAttr(hs::kDataDimsAttr, names.getDictionary(builder_.getContext()));
  return SizeExpr::symbol(name);
}

std::optional<SizeExpr> Emitter::findReadSize(Value scalar) const {
  auto found = read_.find(recipeOf(scalar));
  return found == read_.end() ? std::nullopt : std::optional(found->second);
}

SizeExpr Emitter::readSize(Value scalar) {
  scalar = cast(reshape(scalar, {}), ElementType::I64);
  if (std::optional<Sizes> known = sizesOf(scalar))
    return simplify(known->front());
  if (std::optional<SizeExpr> earlier = findReadSize(scalar))
    return *earlier;
  check(canWait(), "a size that depends on data cannot be read inside a compiled loop");
  SizeExpr size = addDataSymbol(location_);
  hs::ReadSizeOp::create(builder_, location_, scalar.ir(), size.symbols().front());
  return read_[recipeOf(scalar)] = size;
}

llvm::SmallVector<mlir::Value> Emitter::fillRegion(mlir::Region &region, mlir::TypeRange arguments,
                                                   Body body) {
  // The region may never run, so nothing that it requires or reads holds outside it.
  llvm::SaveAndRestore requirements(required_);
  llvm::SaveAndRestore branches(branches_);
  branches_.push_back(node_ + "#" + std::to_string(regionCount_++));
  llvm::SaveAndRestore sizes(read_);
  llvm::SaveAndRestore node(node_);
  llvm::SaveAndRestore location(location_);
  mlir::OpBuilder::InsertionGuard guard(builder_);
  mlir::Block *block = builder_.createBlock(
      &region, {}, arguments, llvm::SmallVector<mlir::Location>(arguments.size(), location_));
  llvm::SmallVector<mlir::Value> given = unwrap(body(wrap(block->getArguments())));
  hs::GiveOp::create(builder_, location.get(), given);
  return given;
}

Values Emitter::wrap(mlir::ValueRange range) {
  Values values;
  for (mlir::Value ir : range)
    values.emplace_back(*this, ir);
  return values;
}

void Emitter::discard(mlir::Operation *op) {
  op->dropAllReferences();
  op->remove();
  discarded_.emplace_back(op);
}

Values Emitter::branch(Value condition, llvm::function_ref<Values(bool)> side) {
  check(condition.type() == ElementType::Bool, "its condition must be a bool");
  mlir::Value flag = reshape(condition, {}).ir();
  auto draft = hs::IfOp::create(builder_, location_, mlir::TypeRange(), flag);
  auto first = fillRegion(draft.getThenBranch(), {}, [&](const Values &) { return side(true); });
  auto second = fillRegion(draft.getElseBranch(), {}, [&](const Values &) { return side(false); });
  check(first.size() == second.size(), "its branches differ in their number of outputs");
  llvm::SmallVector<mlir::Type> types;
  for (auto [one, other] : llvm::zip(first, second)) {
    if (hs::TensorType a = hs::typeOf(one), b = hs::typeOf(other); a.getRank() != b.getRank()) {
      discard(draft);
      throw RanksDiffer("a rank cannot depend on data, but its branches give " + a.str() + " and " +
                        b.str());
    }
    checkSameKind(one, other, "its branches' outputs");
    Sizes shape = hs::typeOf(one).getShape().vec();
    for (auto [size, otherSize] : llvm::zip(shape, hs::typeOf(other).getShape()))
      if (size != otherSize)
        size = addDataSymbol(location_);
    types.push_back(hs::typeOf(one).withShape(shape));
  }
  auto op = hs::IfOp::create(builder_, location_, types, flag);
  op.getThenBranch().takeBody(draft.getThenBranch());
  op.getElseBranch().takeBody(draft.getElseBranch());
  draft.erase();
  return wrap(op.getResults());
}

bool Emitter::generalize(mlir::Type &carried, mlir::Value initial, mlir::Value next) {
  checkSameKind(initial, next, "the values that it carries");
  Sizes shape = mlir::cast<hs::TensorType>(carried).getShape().vec();
  for (auto [size, first, later] :
       llvm::zip(shape, hs::typeOf(initial).getShape(), hs::typeOf(next).getShape()))
    if (size == first && size != later)
      size = addDataSymbol(location_);
  mlir::Type general = hs::typeOf(initial).withShape(shape);
  return std::exchange(carried, general) != general;
}

// The body is built again for as long as that shows another size to vary.
Values Emitter::repeatWhile(Values carried, Body step) {
  check(canWait(), "a loop that data ends cannot stand inside this loop or branch");
  size_t count = carried.size(), outerSymbols = dataSymbols_.size();
  llvm::SmallVector<mlir::Type> types(mlir::ValueRange(unwrap(carried)).getTypes());
  auto stackRows = [&](const Values &arguments) {
    Values results = step({arguments.begin(), arguments.begin() + count});
    check(results.size() >= count, "its body gives too few outputs");
    for (size_t index = count; index < results.size(); ++index) {
      for (const SizeExpr &size : results[index].shape())
        for (const std::string &name : size.symbols())
          check(!dataSymbols_.contains(name) || dataSymbols_[name] < outerSymbols,
                "a scan output must have one shape at all steps");
      results[index] = unsqueeze(results[index], {0});
      if (index < arguments.size())
        results[index] = concat({arguments[index], results[index]}, 0);
    }
    return results;
  };
  while (true) {
    auto op = hs::WhileOp::create(builder_, location_, types, unwrap(carried));
    Values next = wrap(fillRegion(op.getBody(), types, stackRows));
    bool changes = false;
    for (auto [index, value] : llvm::enumerate(next)) {
      if (index == carried.size()) {
        Sizes empty = join({0}, value.sizes(1, value.rank()));
        carried.push_back(broadcast(scalar(value.type(), 0), empty));
        types.push_back(carried.back().tensorType());
      }
      changes |= generalize(types[index], carried[index].ir(), value.ir());
    }
    if (!changes)
      return wrap(op.getResults());
    discard(op);
  }
}

} // namespace hotshape::onnx
