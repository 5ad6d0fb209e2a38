// Branches and loops. A `Loop` with a constant trip count is unrolled, so its shapes may change.
#include "import/ops/ControlFlow.h"

#include "dialects/hs/DataFlowOps.h"
#include "import/Converter.h"

#include "llvm/Support/SaveAndRestore.h"

namespace hotshape::onnx {
namespace {

constexpr int64_t kMaxSteps = 4096, kMaxCompiledSteps = 1'000'000;

/// Whether the value is a constant, or is to become one because its inputs' values are given.
bool isDecidedAtLoad(Value value) {
  if (std::optional<Sizes> known = sizesOf(value))
    return known->size() != 1 || value.emitter().simplify(known->front()).isConstant();
  return !isReadAtCall(value) && !findDecidingInputs(value).empty();
}

Values expandBranch(const Call &call, bool side) {
  return call.expand(call.graph(side ? "then_branch" : "else_branch"), {});
}

/// For inside a compiled loop, where the call cannot wait for a condition.
Values runBothBranches(const Call &call) {
  llvm::SaveAndRestore speculation(call.emitter().speculation, call.emitter().speculation + 1);
  Values results = expandBranch(call, true), others = expandBranch(call, false);
  check(results.size() == others.size(), "its branches differ in their number of outputs");
  for (auto [result, other] : llvm::zip(results, others)) {
    check(result.tensorType() == other.tensorType(),
          "its condition is known only at call time, so its branches must give the same types, "
          "but they give " +
              result.tensorType().str() + " and " + other.tensorType().str());
    result = where(reshape(call.input(0), {}), result, other);
  }
  return results;
}

Values convertIf(const Call &call) {
  Value condition = call.input(0);
  if (isDecidedAtLoad(condition))
    return expandBranch(call, knownInt(condition, "condition") != 0);
  if (!call.emitter().canWait())
    return runBothBranches(call);
  try {
    return call.emitter().branch(condition, [&](bool side) { return expandBranch(call, side); });
  } catch (const RanksDiffer &) {
    // PyTorch writes this for a squeeze of a dynamic axis, which is meant to have size 1.
    std::optional<Sizes> truth = sizesOf(condition);
    if (!truth)
      throw;
    call.emitter().require({truth->front(), SizeCondition::Relation::Equal, 1},
                           "its branches differ in rank, so its condition must hold");
    return expandBranch(call, true);
  }
}

/// The values that a body carries from step to step, and those that it gives at each.
struct Unrolled {
  Values carried;
  std::vector<Values> scanned;

  Unrolled(llvm::ArrayRef<Value> initial, size_t outputs) : carried(initial) {
    check(outputs >= initial.size(), "its body gives too few outputs");
    scanned.resize(outputs - initial.size());
  }

  void record(llvm::ArrayRef<Value> results) {
    carried = results.take_front(carried.size()).vec();
    for (auto [steps, result] : llvm::zip(scanned, results.drop_front(carried.size())))
      steps.push_back(result);
  }
};

/// A `Loop` that always takes all its steps, and whose carried values keep their shapes.
Values loopOver(const Call &call, const SizeExpr &steps) {
  Emitter &emitter = call.emitter();
  auto checkGoesOn = [&](Value condition) {
    check(!call.optional(1) || knownInt(condition, "condition") != 0,
          "its condition must stay true");
  };
  checkGoesOn(call.optional(1));
  Values carried = llvm::ArrayRef(call.inputs()).drop_front(2);
  return emitter.loop(carried, {emitter.iota(max(steps, 0))}, [&](const Values &given) {
    Values arguments = {given.back(), emitter.scalar(ElementType::Bool, 1)};
    arguments.insert(arguments.end(), given.begin(), given.end() - 1);
    Values results = call.expand(call.graph("body"), arguments);
    checkGoesOn(results.front());
    return Values(results.begin() + 1, results.end());
  });
}

/// The rest of a `Loop` from step `first` on. `staysTrue` tells of the body's condition.
Values loopWhile(const Call &call, int64_t first, Value condition, const Values &carried,
                 bool &staysTrue) {
  Emitter &emitter = call.emitter();
  Value yes = emitter.scalar(ElementType::Bool, 1);
  auto withCounter = [&](Value step, Value wanted, llvm::ArrayRef<Value> rest) {
    wanted = call.optional(1) ? reshape(wanted, {}) : yes;
    staysTrue = staysTrue && sizesOf(wanted) == Sizes{1};
    Values values = {call.optional(0) ? wanted & (step < reshape(call.input(0), {})) : wanted,
                     step};
    llvm::append_range(values, rest);
    return values;
  };
  auto takeStep = [&](const Values &given) {
    Values arguments = given;
    arguments[0] = given[1];
    arguments[1] = yes;
    Values results = call.expand(call.graph("body"), arguments);
    return withCounter(given[1] + 1, results.front(), llvm::ArrayRef(results).drop_front());
  };
  Values results =
      emitter.repeatWhile(withCounter(emitter.size(first), condition, carried), takeStep);
  return {results.begin() + 2, results.end()};
}

/// A `Loop` whose trip count is known only at call time, or is too great to unroll.
Values convertOpenLoop(const Call &call) {
  Emitter &emitter = call.emitter();
  if (!emitter.canWait())
    return loopOver(call, knownSize(call.input(0), "trip count"));
  Values carried = llvm::ArrayRef(call.inputs()).drop_front(2);
  bool staysTrue = true;
  Values results = loopWhile(call, 0, call.optional(1), carried, staysTrue);
  if (results.empty() || !staysTrue || !sizesOf(call.input(0)))
    return results;
  // If no step depends on data, the host need not look at each.
  mlir::Operation *op = results.front().ir().getDefiningOp();
  for (auto [first, last] : llvm::zip(carried, results))
    if (first.tensorType() != last.tensorType())
      return results;
  for (mlir::Operation &nested : op->getRegion(0).front())
    if (hs::isDataFlow(&nested))
      return results;
  if (emitter.provesAtMost(kMaxCompiledSteps + 1, knownSize(call.input(0), "trip count")))
    return results;
  emitter.discard(op);
  return loopOver(call, knownSize(call.input(0), "trip count"));
}

/// Goes on at call time after the steps that could be unrolled.
Values finishLoop(const Call &call, int64_t step, Value condition, Unrolled &loop) {
  bool staysTrue = false;
  Values results = loopWhile(call, step, condition, loop.carried, staysTrue);
  for (auto [steps, rest] : llvm::zip(loop.scanned, llvm::drop_begin(results, loop.carried.size())))
    if (!steps.empty())
      rest = concat({stack(steps, 0), rest}, 0);
  return results;
}

Values convertLoop(const Call &call) {
  const Graph &body = call.graph("body");
  check(call.inputs().size() >= 2 && !body.outputs.empty(),
        "its body or its inputs are incomplete");
  Emitter &emitter = call.emitter();
  if (call.optional(0) && !isDecidedAtLoad(call.input(0)))
    return convertOpenLoop(call);
  int64_t limit = std::numeric_limits<int64_t>::max();
  if (call.optional(0))
    limit = knownInt(call.input(0), "trip count");
  if (!call.optional(1) && call.optional(0) && limit > kMaxSteps)
    return convertOpenLoop(call);
  if (!call.optional(1))
    stepsToUnroll(limit);
  Unrolled loop(llvm::ArrayRef(call.inputs()).drop_front(2), body.outputs.size() - 1);
  Value condition = call.optional(1) ? call.input(1) : emitter.scalar(ElementType::Bool, 1);
  for (int64_t step = 0; step < limit; ++step) {
    if (call.optional(1) && !isDecidedAtLoad(condition))
      return finishLoop(call, step, condition, loop);
    if (call.optional(1) && knownInt(condition, "condition") == 0)
      break;
    stepsToUnroll(step + 1);
    Values arguments = {emitter.size(step), condition};
    llvm::append_range(arguments, loop.carried);
    Values results = call.expand(body, arguments);
    if (step == 0 && call.optional(0) && limit > kMaxSteps &&
        results.front().ir() == condition.ir())
      return convertOpenLoop(call);
    condition = results.front();
    loop.record(llvm::ArrayRef(results).drop_front());
  }
  for (const Values &steps : loop.scanned) {
    check(!steps.empty(), "it takes no step, so the shapes of its scan outputs are unknown");
    loop.carried.push_back(stack(steps, 0));
  }
  return loop.carried;
}

Values scan(const Call &call, llvm::ArrayRef<Value> inputs) {
  const Graph &body = call.graph("body");
  int64_t count = call.positive("num_scan_inputs");
  check(count <= std::ssize(inputs), "num_scan_inputs is more than it has inputs");
  auto entry = [&](std::string_view list, size_t index) {
    Ints values = call.ints(list);
    return index < values.size() ? values[index] : 0;
  };
  Values sources;
  for (auto [index, input] : llvm::enumerate(inputs.take_back(count))) {
    Value source = moveAxis(input, entry("scan_input_axes", index), 0);
    if (index > 0)
      source = conform(source, 0, sources.front().size(0));
    bool isBackwards =
        entry("scan_input_directions", index) != 0 || entry("directions", index) != 0;
    sources.push_back(isBackwards ? reverse(source, 0) : source);
  }
  Values carried = inputs.drop_back(count);
  auto step = [&](const Values &arguments) { return call.expand(body, arguments); };
  Values results = call.emitter().loop(carried, sources, step);
  for (auto [index, stack] : llvm::enumerate(llvm::drop_begin(results, carried.size()))) {
    if (entry("scan_output_directions", index) != 0)
      stack = reverse(stack, 0);
    stack = moveAxis(stack, 0, entry("scan_output_axes", index));
  }
  return results;
}

/// Opset 8 scans each entry of a leading batch axis on its own.
Values convertScan(const Call &call) {
  if (call.opset() > 8)
    return scan(call, call.inputs());
  check(!call.optional(0), "sequence lengths are not supported");
  Unrolled batch({}, call.graph("body").outputs.size());
  for (int64_t entry : llvm::seq(stepsToUnroll(call.input(1).size(0)))) {
    Values inputs;
    for (Value input : llvm::drop_begin(call.inputs()))
      inputs.push_back(pick(input, 0, entry));
    batch.record(scan(call, inputs));
  }
  for (const Values &entries : batch.scanned)
    batch.carried.push_back(stack(entries, 0));
  return batch.carried;
}

} // namespace

int64_t stepsToUnroll(const SizeExpr &steps) {
  check(steps.isConstant(),
        "loops are unrolled, so its number of steps, " + steps.str() + ", must be fixed");
  check(steps.constantTerm() <= kMaxSteps,
        "loops are unrolled, and it takes more steps than the limit of " + llvm::Twine(kMaxSteps));
  return std::max<int64_t>(steps.constantTerm(), 0);
}

ConverterTable controlFlowConverters() {
  return {{"If", convertIf}, {"Loop", convertLoop}, {"Scan", convertScan}};
}

} // namespace hotshape::onnx
