// The border between MLIR's diagnostics and `Error`, and how messages name an op.
#include "dialects/hs/Program.h"

#include <thread>

using namespace mlir;

namespace hotshape::hs {
namespace {

std::string formatPlace(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return {};
  return place.getFilename().str() + ":" + std::to_string(place.getLine()) + ":" +
         std::to_string(place.getColumn());
}

std::string formatDiagnostic(const Diagnostic &diagnostic) {
  std::string text = formatPlace(diagnostic.getLocation());
  if (!text.empty())
    text += ": ";
  if (StringRef name = getNodeName(diagnostic.getLocation()); !name.empty())
    text += "'" + name.str() + "': ";
  return text + diagnostic.str();
}

} // namespace

StringRef getNodeName(Location location) {
  auto named = location->findInstanceOf<NameLoc>();
  return named ? named.getName().getValue() : StringRef();
}

std::string describe(Operation *op) {
  std::string text = op->getName().getStringRef().str();
  if (StringRef name = getNodeName(op->getLoc()); !name.empty())
    text += " '" + name.str() + "'";
  if (std::string place = formatPlace(op->getLoc()); !place.empty())
    text += " at " + place;
  return text;
}

LogicalResult reportErrors(Operation *op, function_ref<void()> body) {
  try {
    body();
    return success();
  } catch (const Error &error) {
    return op->emitOpError(error.what());
  }
}

void throwOnFailure(MLIRContext *context, function_ref<LogicalResult()> body) {
  std::string message;
  ScopedDiagnosticHandler handler(
      context, [&message, thread = std::this_thread::get_id()](Diagnostic &diagnostic) {
        if (std::this_thread::get_id() != thread)
          return failure();
        if (message.empty() && diagnostic.getSeverity() == DiagnosticSeverity::Error)
          message = formatDiagnostic(diagnostic);
        return success();
      });
  if (failed(body()))
    throw Error(message.empty() ? "the compiler failed and gave no reason" : message);
}

} // namespace hotshape::hs
