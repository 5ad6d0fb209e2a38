// Sequences and optional values inside a model. Their lengths are fixed during the import.
#include "import/Converter.h"
#include "import/ops/ControlFlow.h"

namespace hotshape::onnx {
namespace {

Values itemsOf(const Call &call) { return call.emitter().itemsOf(call.input(0)); }

/// `last` is the greatest position allowed, and the default.
int64_t positionOf(Value given, const Values &items, int64_t last) {
  int64_t position = given ? knownInt(given, "position") : last;
  position += position < 0 ? std::ssize(items) : 0;
  check(position >= 0 && position <= last,
        "its position lies outside a sequence of length " + llvm::Twine(items.size()));
  return position;
}

Value convertAt(const Call &call) {
  Values items = itemsOf(call);
  return items[positionOf(call.input(1), items, std::ssize(items) - 1)];
}

Value convertInsert(const Call &call) {
  Values items = itemsOf(call);
  items.insert(items.begin() + positionOf(call.optional(2), items, std::ssize(items)),
               call.input(1));
  return call.emitter().sequence(items);
}

Value convertErase(const Call &call) {
  Values items = itemsOf(call);
  items.erase(items.begin() + positionOf(call.optional(1), items, std::ssize(items) - 1));
  return call.emitter().sequence(items);
}

Value convertConcat(const Call &call) {
  return (call.flag("new_axis") ? stack : concat)(itemsOf(call), call.integer("axis"));
}

Value convertSplit(const Call &call) {
  Value x = call.input(0), given = call.optional(1);
  int64_t axis = call.integer("axis", 0);
  Sizes lengths;
  if (given && given.rank() > 0) {
    lengths = knownSizes(given, "split");
  } else {
    SizeExpr chunk = given ? knownSize(given, "split") : 1;
    for (int64_t part : llvm::seq(stepsToUnroll(ceilDiv(x.size(axis), chunk))))
      lengths.push_back(min(chunk, x.size(axis) - chunk * part));
  }
  Values items = split(x, axis, lengths);
  if (!given && !call.flag("keepdims", true))
    for (Value &item : items)
      item = squeeze(item, {axis});
  return call.emitter().sequence(items);
}

Value convertHasElement(const Call &call) {
  return call.emitter().scalar(ElementType::Bool, call.optional(0) ? 1 : 0);
}

} // namespace

ConverterTable sequenceConverters() {
  return {
      {"ConcatFromSequence", convertConcat},
      {"Optional", [](const Call &call) { return call.optional(0); }},
      {"OptionalGetElement", [](const Call &call) { return call.input(0); }},
      {"OptionalHasElement", convertHasElement},
      {"SequenceAt", convertAt},
      {"SequenceConstruct",
       [](const Call &call) { return call.emitter().sequence(call.inputs()); }},
      {"SequenceEmpty", [](const Call &call) { return call.emitter().sequence({}); }},
      {"SequenceErase", convertErase},
      {"SequenceInsert", convertInsert},
      {"SequenceLength",
       [](const Call &call) { return call.emitter().size(std::ssize(itemsOf(call))); }},
      {"SplitToSequence", convertSplit},
  };
}

} // namespace hotshape::onnx
