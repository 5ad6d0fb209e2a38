// What is left to decide at call time. `ref` and the compiler both take it from here.
#pragma once

#include "dialects/hs/HsOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace hotshape::hs {

/// The call is refused with `message` unless the condition holds.
struct SizeCheck {
  SizeCondition condition;
  std::string message;
};

/// The conditions that `op` implies and that the types do not prove, with messages that name it.
/// They must hold before it runs. Throws only on overflow, and never for a verified op.
std::vector<SizeCheck> getCallTimeChecks(mlir::Operation *op);

/// Why a call fails when an index of a gather or scatter is out of range.
std::string describeBadIndex(mlir::Operation *op);

/// One submodule of a `select_module`. All expressions are over the caller's symbols.
struct SubmoduleCase {
  mlir::func::FuncOp callee;
  /// The submodule fits if all hold. Those that are proved are left out.
  std::vector<SizeCondition> conditions;
  /// The value of each of the callee's symbols.
  std::map<std::string, SizeExpr, std::less<>> sizes;
  /// Once it is chosen: that its results have the declared shapes.
  std::vector<SizeCheck> checks;

  /// From the callee's symbols to the caller's.
  SizeExpr translate(const SizeExpr &size) const;
};

/// In order. Throws if a submodule is missing or can never serve, so never for a verified op.
std::vector<SubmoduleCase> getCases(SelectModuleOp op, mlir::SymbolTableCollection &symbols);
/// Why a call fails when no submodule fits.
std::string describeNoMatch(SelectModuleOp op);

} // namespace hotshape::hs
