#include "jit/store/ProgramSnapshot.h"

#include "dialects/hs/Program.h"
#include "dialects/hs/Text.h"
#include "hotshape/error.h"
#include "jit/program/ProgramIr.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace hotshape {
namespace {

/// In the order of their first use, each with the type of its elements.
llvm::MapVector<AsmDialectResourceHandle, Type> findResources(ModuleOp module) {
  llvm::MapVector<AsmDialectResourceHandle, Type> handles;
  AttrTypeWalker walker;
  walker.addWalk([&](DenseResourceElementsAttr value) {
    handles.try_emplace(value.getRawHandle(), value.getElementType());
  });
  module.walk([&](Operation *op) { walker.walk(op->getAttrDictionary()); });
  return handles;
}

} // namespace

ProgramSnapshot ProgramSnapshot::of(const Program &program) {
  ProgramSnapshot snapshot;
  auto lock = program.ir()->lock();
  ModuleOp module = program.ir()->module();
  llvm::raw_string_ostream stream(snapshot.text);
  // Places are in the messages of a plan's checks. The local scope leaves the resources out.
  module->print(stream, OpPrintingFlags().enableDebugInfo().useLocalScope().assumeVerified());
  for (auto [handle, type] : findResources(module)) {
    const AsmResourceBlob *blob = cast<DenseResourceElementsHandle>(handle).getBlob();
    ArrayRef<char> bytes = blob ? blob->getData() : ArrayRef<char>();
    snapshot.weights.push_back({program.ir(), {bytes.data(), bytes.size()}});
  }
  return snapshot;
}

Program ProgramSnapshot::restore() const {
  std::unique_ptr<MLIRContext> context = ProgramIr::makeContext();
  OwningOpRef<ModuleOp> module;
  std::string screened(hs::screenText(text, "<bundle>"));
  hs::throwOnFailure(context.get(), [&] {
    module = parseSourceString<ModuleOp>(
        screened, ParserConfig(context.get(), /*verifyAfterParse=*/false), "<bundle>");
    return success(static_cast<bool>(module));
  });
  auto handles = findResources(*module);
  if (handles.size() != weights.size())
    throw Error("the program names " + std::to_string(handles.size()) + " weights, but has " +
                std::to_string(weights.size()));
  for (auto [use, weight] : llvm::zip(handles, weights))
    static_cast<DialectResourceBlobManager::BlobEntry *>(use.first.getResource())
        ->setBlob(UnmanagedAsmResourceBlob::allocateWithAlign(
            {weight.bytes.data(), weight.bytes.size()},
            llvm::divideCeil(use.second.getIntOrFloatBitWidth(), 8),
            [owner = weight.owner](void *, size_t, size_t) {}));
  hs::verifyProgram(*module);
  return Program(std::make_shared<const ProgramIr>(std::move(context), std::move(module)));
}

std::string ProgramSnapshot::digest() const {
  std::string parts = digestOf(text);
  for (const Blob &weight : weights)
    parts += digestOf(weight.bytes);
  return digestOf(parts);
}

} // namespace hotshape
