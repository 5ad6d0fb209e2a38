#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

#include <filesystem>

namespace hotshape {

/// A folder for what the compiler makes on its way. With an empty path, nothing is written.
class Dump {
public:
  explicit Dump(std::filesystem::path folder = {}) : folder_(std::move(folder)) {}

  explicit operator bool() const { return !folder_.empty(); }
  /// `name` may be any text.
  Dump subfolder(std::string_view name) const;
  void write(std::string_view name, std::string_view contents) const;

  /// Runs the passes, and writes the module before them and after each. Throws the first error.
  void run(mlir::PassManager &passes, mlir::ModuleOp module) const;

private:
  std::filesystem::path folder_;
};

} // namespace hotshape
