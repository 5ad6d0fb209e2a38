#include "dialects/hs/Text.h"

#include "dialects/hs/Program.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace hotshape::hs {

OwningOpRef<ModuleOp> parseProgram(MLIRContext &context, std::string_view text,
                                   std::string_view fileName) {
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(screenText(text, fileName), StringRef(fileName)), {});
  context.loadDialect<HsDialect, func::FuncDialect>();
  OwningOpRef<ModuleOp> module;
  throwOnFailure(&context, [&] {
    module = parseSourceFile<ModuleOp>(sources, ParserConfig(&context, /*verifyAfterParse=*/false));
    return success(static_cast<bool>(module));
  });
  verifyProgram(*module);
  return module;
}

void printProgram(ModuleOp module, raw_ostream &stream) {
  Builder builder(module);
  OwningOpRef<ModuleOp> copy = module.clone();
  (*copy)->setAttr(kVersionAttr, builder.getI64IntegerAttr(kVersion));
  bool hasNames = false;
  auto keepName = [&](Location location) -> Location {
    StringRef name = getNodeName(location);
    hasNames = hasNames || !name.empty();
    return name.empty() ? builder.getUnknownLoc() : NameLoc::get(builder.getStringAttr(name));
  };
  copy->walk([&](Operation *op) {
    op->setLoc(keepName(op->getLoc()));
    for (Region &region : op->getRegions())
      for (BlockArgument argument : region.getArguments())
        argument.setLoc(builder.getUnknownLoc());
  });
  copy->print(stream, OpPrintingFlags().enableDebugInfo(hasNames));
}

} // namespace hotshape::hs
