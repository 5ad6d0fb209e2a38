#include "jit/program/Ports.h"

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
  for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (op.getNumResults() > 0 && op.use_empty())
      op.erase();
}

} // namespace hotshape
