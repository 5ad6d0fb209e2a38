#include "jit/program/Ports.h"

#include "dialects/hs/DataFlowOps.h"
#include "dialects/hs/Program.h"

namespace hotshape {

void setOutputs(mlir::func::FuncOp function, llvm::ArrayRef<NamedValue> outputs) {
  mlir::Builder builder(function.getContext());
  mlir::Block &body = function.front();
  mlir::Operation *terminator = body.getTerminator();
  terminator->setOperands(llvm::to_vector(llvm::make_second_range(outputs)));
  function.setFunctionType(
      builder.getFunctionType(body.getArgumentTypes(), terminator->getOperandTypes()));
  function.removeResAttrsAttr();
  for (auto [position, output] : llvm::enumerate(outputs))
    function.setResultAttr(position, hs::kNameAttr, builder.getStringAttr(output.first));
}

void eraseUnusedOps(mlir::func::FuncOp function) {
  bool hasDataFlow = hs::hasDataFlow(function);
  std::set<std::string> used;
  auto setsUsedSymbol = [&](mlir::Operation *op) {
    if (auto read = mlir::dyn_cast<hs::ReadSizeOp>(op))
      return used.contains(read.getSymbol().str());
    return llvm::any_of(hs::getSetSymbols(op), [&](auto &set) { return used.contains(set.name); });
  };
  for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(function.front()))) {
    if (op.use_empty() && (hs::isDataFlow(&op) ? !setsUsedSymbol(&op) : op.getNumResults() > 0))
      op.erase();
    else if (hasDataFlow)
      op.walk([&](mlir::Operation *kept) { used.merge(hs::getUsedSymbols(kept)); });
  }
}

} // namespace hotshape
