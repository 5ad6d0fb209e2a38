// The fused ops that ONNX Runtime's optimiser writes.
#include "import/ops/Activations.h"
#include "import/ops/Attention.h"
#include "import/ops/Normalizations.h"
#include "import/ops/Products.h"
#include "import/ops/Windows.h"

namespace hotshape::onnx {
namespace {

using hs::NormalizeKind;

constexpr int64_t kLength = 2;

Value plus(Value x, Value optional) { return optional ? x + optional : x; }

void refuseInputsFrom(const Call &call, size_t first) {
  for (size_t index = first; index < call.inputs().size(); ++index)
    check(!call.optional(index), "its input " + llvm::Twine(index) + " is not supported");
}

//===--- Fused products and normalisations ----------------------------------------------------===//

Value convertFusedMatMul(const Call &call) {
  auto operand = [&](size_t index, const std::string &name) {
    Value x = call.input(index);
    if (x.rank() > 2 && call.flag("transBatch" + name))
      x = moveAxis(x, 0, -2);
    return x.rank() > 1 && call.flag("trans" + name) ? moveAxis(x, -1, -2) : x;
  };
  // The scale goes first, so that a narrow product does not overflow before it.
  return matmul(operand(0, "A") * call.number("alpha", 1), operand(1, "B"));
}

Value convertFusedGemm(const Call &call) {
  auto parameter = [&](std::string_view name) {
    return call.has(name) ? std::optional(call.number(name)) : std::nullopt;
  };
  std::optional<double> beta = parameter("activation_beta");
  return activate(call.text("activation"), convertGemm(call), parameter("activation_alpha"),
                  beta ? beta : parameter("activation_gamma"));
}

Value convertFusedConv(const Call &call) {
  Value y = plus(convolve(call, call.input(0), call.input(1), call.optional(2)), call.optional(3));
  std::vector<float> given = call.numbers("activation_params");
  auto parameter = [&](size_t index) {
    return index < given.size() ? std::optional<double>(given[index]) : std::nullopt;
  };
  std::string_view activation = call.text("activation", "");
  if (activation == "Clip")
    return clamp(y, parameter(0).value_or(-kInfinity), parameter(1).value_or(kInfinity));
  return activation.empty() ? y : activate(activation, y, parameter(0), parameter(1));
}

template <NormalizeKind kKind>
Values skipNormalization(const Call &call) {
  bool hasShift = kKind == NormalizeKind::Layer;
  Value sum = plus(call.input(0), call.optional(hasShift ? 4 : 3)) + call.input(1);
  Values results = normalizeFrom(kKind, sum, -1, call.number("epsilon", 1e-12F), call.input(2),
                                 hasShift ? call.optional(3) : Value());
  results.push_back(sum);
  return results;
}

Values convertEmbedLayerNormalization(const Call &call) {
  enum : uint8_t { Ids, Segments, Words, Places, SegmentTable, Scale, Shift, Mask, Positions };
  Value ids = call.input(Ids), places = call.input(Places);
  if (!call.optional(Positions))
    call.emitter().requireAtMost(ids.size(1), places.size(0), "it has too few positions");
  Value sum = gather(call.input(Words), ids, 0) + (call.optional(Positions)
                                                       ? gather(places, call.input(Positions), 0)
                                                       : slice(places, 0, 0, ids.size(1)));
  if (call.optional(Segments))
    sum = sum + gather(call.input(SegmentTable), call.input(Segments), 0);
  Value y = normalizeFrom(NormalizeKind::Layer, sum, -1, call.number("epsilon", 1e-12F),
                          call.input(Scale), call.optional(Shift))[0];
  Value mask = call.optional(Mask) ? call.input(Mask) : filled(ids, ids.shape(), 0);
  return {y, reduceAway(Reduction::Sum, cast(equal(mask, 1), ElementType::I32), 1), sum};
}

//===--- Attention ----------------------------------------------------------------------------===//

/// The mask is the length of each row, or its end and then its start, or a 0 for each hidden key.
Value allowedKeys(Value mask, const Attention &attention) {
  SizeExpr batch = attention.query.size(0);
  if (mask.rank() == 2 || mask.rank() == 3)
    return unsqueeze(mask > 0, axisRange(1, 5 - mask.rank()));
  check(mask.rank() == 1, "a mask of rank " + llvm::Twine(mask.rank()) + " is not supported");
  Value keys = mask.emitter().iota(attention.key.size(kLength), mask.type());
  if (mask.size(0) != batch * 2)
    return keys < alongAxis(conform(mask, {batch}), 0, 4);
  Values bounds = split(mask, 0, 2);
  return (keys < alongAxis(bounds[0], 0, 4)) & (keys >= alongAxis(bounds[1], 0, 4));
}

Value attend(const Call &call, Attention attention, Value mask, Value bias) {
  check(!call.flag("past_present_share_buffer"), "past_present_share_buffer is not supported");
  if (call.number("scale", 0) != 0)
    attention.scale = call.number("scale");
  if (mask)
    attention.mask(allowedKeys(mask, attention), call.number("mask_filter_value", -10000));
  if (call.flag("unidirectional"))
    attention.mask(
        attention.distances(attention.key.size(kLength) - attention.query.size(kLength)) >= 0);
  if (bias)
    attention.addBias(bias);
  return mergeHeads(attention.result());
}

Values convertAttention(const Call &call) {
  refuseInputsFrom(call, 6);
  check(!call.flag("do_rotary"), "do_rotary is not supported");
  Value packed = plus(matmul(call.input(0), call.input(1)), call.optional(2));
  Ints widths = call.ints("qkv_hidden_sizes", 3, 0);
  Values parts = call.has("qkv_hidden_sizes")
                     ? split(packed, -1, Sizes(widths.begin(), widths.end()))
                     : split(packed, -1, 3);
  for (Value &part : parts)
    part = splitHeads(part, call.positive("num_heads"));
  if (Value past = call.optional(4))
    for (int64_t half : {0, 1})
      parts[1 + half] = concat({pick(past, 0, half), parts[1 + half]}, kLength);
  Values results = {
      attend(call, {parts[0], parts[1], parts[2]}, call.optional(3), call.optional(5))};
  if (call.wants(1))
    results.push_back(stack({parts[1], parts[2]}, 0));
  return results;
}

Values convertMultiHeadAttention(const Call &call) {
  refuseInputsFrom(call, 8);
  Values parts;
  SizeExpr biasStart = 0;
  for (size_t index : {0, 1, 2}) {
    Value part = call.input(index);
    if (index == 0 ||
        part.rank() != 4) { // A key or value of rank 4 is already projected and split.
      if (call.optional(3))
        part = part + slice(call.input(3), 0, biasStart, part.size(-1));
      biasStart = biasStart + part.size(-1);
      part = splitHeads(part, call.positive("num_heads"));
    }
    if (index > 0 && call.optional(5 + index))
      part = concat({call.input(5 + index), part}, kLength);
    parts.push_back(part);
  }
  return {attend(call, {parts[0], parts[1], parts[2]}, call.optional(4), call.optional(5)),
          parts[1], parts[2]};
}

/// Writes the new keys or values of each row from its own `start`, into a cache of this length.
Value appendToCache(Value past, Value news, Value start, const SizeExpr &length) {
  Value place = unsqueeze(news.emitter().iota(length), {1}) - start;
  Value isNew = (place >= 0) & (place < news.size(kLength));
  Sizes shape = {news.size(0), news.size(1), length, news.size(3)};
  Value placed = gatherElements(news, broadcast(where(isNew, place, 0), shape), kLength);
  Value old = past ? conform(pad(past, kLength, 0, length - past.size(kLength)), shape)
                   : filled(news, {}, 0);
  return where(isNew, placed, where(place < 0, old, 0));
}

Values convertGroupQueryAttention(const Call &call) {
  enum : uint8_t { PastKey = 3, PastValue, LastPositions, Total, Cosines, Sines };
  refuseInputsFrom(call, Sines + 1);
  check(call.integer("smooth_softmax", 0) <= 0, "smooth_softmax is not supported");
  int64_t heads = call.positive("num_heads"), keyHeads = call.positive("kv_num_heads");
  Values parts = call.optional(1)
                     ? Values{splitHeads(call.input(0), heads), splitHeads(call.input(1), keyHeads),
                              splitHeads(call.input(2), keyHeads)}
                     : split(splitHeads(call.input(0), heads + 2 * keyHeads), 1,
                             Sizes{heads, keyHeads, keyHeads});
  SizeExpr tokens = parts[0].size(kLength), total = knownSize(call.input(Total), "total length");
  Value last = alongAxis(cast(call.input(LastPositions), ElementType::I64), 0, 4);
  // The rows of a first prompt all start at 0, and are padded on the right.
  Value start = where(equal(call.emitter().size(tokens), total), 0, last + 1 - tokens);
  if (call.flag("do_rotary")) {
    Value places = squeeze(start, {3}) + call.emitter().iota(tokens);
    for (int64_t part : {0, 1})
      parts[part] = rotate(parts[part], gather(call.input(Cosines), places, 0),
                           gather(call.input(Sines), places, 0), call.flag("rotary_interleaved"));
  }
  SizeExpr length = call.optional(PastKey) ? max(total, call.input(PastKey).size(kLength)) : total;
  Attention attention{parts[0], appendToCache(call.optional(PastKey), parts[1], start, length),
                      appendToCache(call.optional(PastValue), parts[2], start, length)};
  attention.softcap = call.number("softcap", 0);
  Value behind = attention.distances(start);
  attention.mask(behind >= 0);
  if (int64_t window = call.integer("local_window_size", -1); window > 0)
    attention.mask(behind < window);
  return {attend(call, attention, {}, {}), attention.key, attention.value};
}

Value convertRotaryEmbedding(const Call &call) {
  Value x = call.input(0), places = call.input(1);
  check(!call.flag("is_packed_batching"), "is_packed_batching is not supported");
  bool isPacked = x.rank() == 3;
  if (isPacked) {
    int64_t width = std::max<int64_t>(call.input(2).fixedSize(1), 1);
    x = splitHeads(x, call.integer("num_heads", 0) > 0 ? call.positive("num_heads")
                                                       : x.fixedSize(2) / width / 2);
  }
  if (places.rank() < 2) // It is the position of the first token.
    places = unsqueeze(reshape(places, {}) + call.emitter().iota(x.size(kLength)), {0});
  auto angles = [&](Value cache) {
    if (int64_t rotated = call.integer("rotary_embedding_dim", 0); rotated > 0)
      cache = slice(cache, 1, 0, rotated / 2);
    return unsqueeze(gather(cache, places, 0), {1});
  };
  Value y = rotate(x, angles(call.input(2)), angles(call.input(3)), call.flag("interleaved"));
  return isPacked ? mergeHeads(y) : y;
}

Value convertQuickGelu(const Call &call) {
  return activate("Swish", call.input(0), call.number("alpha", 1.702F));
}

} // namespace

ConverterTable microsoftConverters() {
  return {
      {"com.microsoft.Attention", convertAttention},
      {"com.microsoft.BiasGelu",
       [](const Call &call) { return activate("Gelu", call.input(0) + call.input(1)); }},
      {"com.microsoft.EmbedLayerNormalization", convertEmbedLayerNormalization},
      {"com.microsoft.FastGelu",
       [](const Call &call) {
         return activate("TanhGelu", plus(call.input(0), call.optional(1)));
       }},
      {"com.microsoft.FusedConv", convertFusedConv},
      {"com.microsoft.FusedGemm", convertFusedGemm},
      {"com.microsoft.FusedMatMul", convertFusedMatMul},
      {"com.microsoft.Gelu", [](const Call &call) { return activate("Gelu", call.input(0)); }},
      {"com.microsoft.GroupQueryAttention", convertGroupQueryAttention},
      {"com.microsoft.MultiHeadAttention", convertMultiHeadAttention},
      {"com.microsoft.QuickGelu", convertQuickGelu},
      {"com.microsoft.RotaryEmbedding", convertRotaryEmbedding},
      {"com.microsoft.SkipLayerNormalization", skipNormalization<NormalizeKind::Layer>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skipNormalization<NormalizeKind::Rms>},
  };
}

} // namespace hotshape::onnx
