// Recurrent layers.
#include "import/Converter.h"
#include "import/ops/Activations.h"
#include "import/ops/Attention.h"
#include "import/ops/ControlFlow.h"

namespace hotshape::onnx {
namespace {

enum Input : uint8_t { X, Weights, Recurrence, Bias, Lengths, FirstState, Peepholes = 7 };

using Activate = std::function<Value(Value)>;

/// One direction of a layer.
struct Cell {
  const Call &call;
  int64_t direction;
  /// [hidden, gates * hidden] and [gates * hidden].
  Value recurrence, bias;
  std::vector<Activate> activations;

  Value gate(size_t activation, Value x) const {
    double bound = call.number("clip", 0);
    return activations[activation](call.has("clip") ? clamp(x, -bound, bound) : x);
  }
};

/// From the input's share of the gates and the states, to the next states. The first is the output.
using Step = Values (*)(const Cell &, Value input, const Values &states);

Values rnnStep(const Cell &cell, Value input, const Values &states) {
  return {cell.gate(0, input + matmul(states[0], cell.recurrence) + cell.bias)};
}

Values gruStep(const Cell &cell, Value input, const Values &states) {
  Values own = split(input, 1, 3);
  Values past = split(matmul(states[0], cell.recurrence) + cell.bias, 1, 3);
  Value update = cell.gate(0, own[0] + past[0]), reset = cell.gate(0, own[1] + past[1]);
  Value memory =
      cell.call.flag("linear_before_reset")
          ? reset * past[2]
          : matmul(reset * states[0], split(cell.recurrence, 1, 3)[2]) + split(cell.bias, 0, 3)[2];
  return {(1 - update) * cell.gate(1, own[2] + memory) + update * states[0]};
}

Values lstmStep(const Cell &cell, Value input, const Values &states) {
  enum Gate : uint8_t { In, Out, Forget, Candidate };
  Values gates = split(input + matmul(states[0], cell.recurrence) + cell.bias, 1, 4);
  auto open = [&](Gate gate, Value memory) {
    Value peepholes = cell.call.optional(Peepholes);
    if (!peepholes)
      return cell.gate(0, gates[gate]);
    return cell.gate(0,
                     gates[gate] + split(pick(peepholes, 0, cell.direction), 0, 3)[gate] * memory);
  };
  Value in = open(In, states[1]);
  Value forget = cell.call.flag("input_forget") ? 1 - in : open(Forget, states[1]);
  Value memory = forget * states[1] + in * cell.gate(1, gates[Candidate]);
  return {open(Out, memory) * cell.activations[2](memory), memory};
}

struct Layer {
  Step step;
  int64_t states;
  std::vector<std::string_view> activations;
};

/// Those of all directions. Alphas and betas go, in order, to the activations that take them.
std::vector<Activate> readActivations(const Call &call, const Layer &layer, int64_t directions) {
  std::vector<std::string_view> names = call.texts("activations");
  size_t needed = layer.activations.size() * directions;
  if (names.empty())
    while (names.size() < needed)
      llvm::append_range(names, layer.activations);
  check(names.size() >= needed, "it needs " + llvm::Twine(needed) + " activations");
  std::vector<float> alphas = call.numbers("activation_alpha");
  std::vector<float> betas = call.numbers("activation_beta");
  auto next = [](const std::vector<float> &list, size_t &used) -> std::optional<double> {
    return used < list.size() ? std::optional(list[used++]) : std::nullopt;
  };
  std::vector<Activate> activations;
  size_t alphasUsed = 0, betasUsed = 0;
  for (std::string_view name : names) {
    auto alpha = countParameters(name) > 0 ? next(alphas, alphasUsed) : std::nullopt;
    auto beta = countParameters(name) > 1 ? next(betas, betasUsed) : std::nullopt;
    activations.emplace_back([=](Value x) { return activate(name, x, alpha, beta); });
  }
  return activations;
}

/// Gives the output at every time, then the last states.
Values recur(const Layer &layer, const Cell &cell, Value inputs, const Values &first,
             bool isBackwards) {
  Emitter &emitter = cell.call.emitter();
  Value lengths = cell.call.optional(Lengths);
  auto inOrder = [&](Value stack) { return isBackwards ? reverse(stack, 0) : stack; };
  Values stacks = {inOrder(inputs)};
  if (lengths)
    stacks.push_back(inOrder(emitter.iota(inputs.size(0), lengths.type())));
  Values results = emitter.loop(first, stacks, [&](const Values &arguments) {
    Values states = llvm::ArrayRef(arguments).take_front(first.size());
    Values next = layer.step(cell, arguments[first.size()], states);
    Value output = next.front();
    if (lengths) {
      Value isLive = unsqueeze(lengths, {1}) > arguments.back();
      output = where(isLive, output, 0);
      for (auto [state, previous] : llvm::zip(next, states))
        state = where(isLive, state, previous);
    }
    for (auto [state, previous] : llvm::zip(next, states))
      state = conform(state, previous.shape());
    next.push_back(output);
    return next;
  });
  results.back() = inOrder(results.back());
  std::ranges::rotate(results, results.end() - 1);
  return results;
}

Values convertLayer(const Call &call, const Layer &layer) {
  bool isBatchFirst = call.flag("layout");
  auto timeFirst = [&](Value x) { return isBatchFirst ? moveAxis(x, 0, 1) : x; };
  std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  int64_t directions = way == "bidirectional" ? 2 : 1;
  std::vector<Activate> activations = readActivations(call, layer, directions);
  Value x = timeFirst(call.input(X));
  check(x.rank() == 3, "its input must have rank 3");

  std::vector<Values> parts(1 + layer.states);
  for (int64_t direction = 0; direction < directions; ++direction) {
    auto own = [&](Value all) { return pick(conform(all, 0, directions), 0, direction); };
    Value recurrence = transpose(own(call.input(Recurrence)), {1, 0});
    Values biases = split(
        call.optional(Bias) ? own(call.input(Bias)) : filled(x, {recurrence.size(1) * 2}, 0), 0, 2);
    size_t count = layer.activations.size();
    Cell cell{call, direction, recurrence, biases[1],
              llvm::ArrayRef(activations).slice(direction * count, count).vec()};
    Values states;
    Sizes shape = {x.size(1), recurrence.size(0)};
    for (int64_t state = 0; state < layer.states; ++state) {
      Value given = call.optional(FirstState + state);
      states.push_back(given ? conform(own(timeFirst(given)), shape) : filled(x, shape, 0));
    }
    Value inputs = matmul(x, transpose(own(call.input(Weights)), {1, 0})) + biases[0];
    Values results = recur(layer, cell, inputs, states, way == "reverse" || direction == 1);
    for (auto [part, result] : llvm::zip(parts, results))
      part.push_back(result);
  }
  Value y = stack(parts.front(), 1);
  Values results = {isBatchFirst ? moveAxis(y, 2, 0) : y};
  for (const Values &state : llvm::drop_begin(parts))
    results.push_back(stack(state, isBatchFirst ? 1 : 0));
  return results;
}

/// The state is a matrix per head, which each token decays, corrects and adds to.
Values convertLinearAttention(const Call &call) {
  std::string_view rule = call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  int64_t keyHeads = call.positive("kv_num_heads"), queryHeads = call.positive("q_num_heads");
  int64_t heads = call.integer("v_num_heads", 0) != 0 ? call.positive("v_num_heads") : keyHeads;
  auto read = [&](size_t input, int64_t count) {
    return splitHeads(widen(call.input(input)), count);
  };
  Value query = repeat(read(0, queryHeads), 1, heads / keyHeads);
  Value key = repeat(read(1, keyHeads), 1, heads / keyHeads), value = read(2, heads);
  query = regroup(query, 1, 2, {heads, floorDiv(query.size(1), heads)});
  Sizes shape = {key.size(0), heads, key.size(3), value.size(3)};
  Value state = call.optional(3) ? widen(conform(call.input(3), shape)) : filled(key, shape, 0);
  Value decay = rule.starts_with("gated") ? exp(read(4, heads)) : Value();
  Value rate = rule.ends_with("delta") ? read(5, call.input(5).size(-1) == 1 ? 1 : heads) : Value();

  // An empty first part gives the shapes even where there is no token.
  SizeExpr width = query.size(2) * heads * value.size(3);
  Values outputs = {filled(key, {key.size(0), 0, width}, 0)};
  Values states = {slice(unsqueeze(state, {1}), 1, 0, 0)};
  for (int64_t time : llvm::seq(stepsToUnroll(key.size(2)))) {
    auto row = [&](Value x) { return slice(x, 2, time, 1); };
    auto column = [&](Value x) { return moveAxis(row(x), 2, 3); };
    if (decay)
      state = state * column(decay);
    Value news = rate ? row(rate) * (row(value) - matmul(row(key), state)) : row(value);
    state = state + column(key) * news;
    states.push_back(unsqueeze(state, {1}));
    outputs.push_back(regroup(matmul(pick(query, 3, time), state), 1, 4, {1, width}));
  }
  double scale = call.number("scale", 0);
  Value y = concat(outputs, 1) * (scale != 0 ? scale : 1 / std::sqrt(key.fixedSize(3)));
  ElementType stateType = call.input(call.optional(3) ? 3 : 0).type();
  return {cast(y, call.input(0).type()), cast(state, stateType),
          cast(concat(states, 1), stateType)};
}

} // namespace

ConverterTable recurrentConverters() {
  return {
      {"GRU",
       [](const Call &call) { return convertLayer(call, {gruStep, 1, {"Sigmoid", "Tanh"}}); }},
      {"LSTM",
       [](const Call &call) {
         return convertLayer(call, {lstmStep, 2, {"Sigmoid", "Tanh", "Tanh"}});
       }},
      {"LinearAttention", convertLinearAttention},
      {"RNN", [](const Call &call) { return convertLayer(call, {rnnStep, 1, {"Tanh"}}); }},
  };
}

} // namespace hotshape::onnx
