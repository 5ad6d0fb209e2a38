// Small codes packed into words. A group of codes is one number in some radix, and the numbers lie
// end to end, lowest bit first.
#include "core/Numbers.h"
#include "import/Converter.h"

namespace hotshape::onnx {
namespace {

struct Code {
  int64_t radix = 2, groupSize = 1;

  static Code read(const Call &call) {
    Code code = call.has("bits") ? Code{int64_t{1} << std::min<int64_t>(call.positive("bits"), 9)}
                                 : Code{call.positive("radix"), call.positive("group_size")};
    check(code.radix >= 2 && code.radix <= 256, "a code must fit in a byte");
    return code;
  }

  int64_t groupBits() const {
    int64_t values = 1;
    for (int64_t digit = 0; digit < groupSize; ++digit)
      values = checkedMul(values, radix);
    return std::bit_width(static_cast<uint64_t>(values - 1));
  }
};

Value placeValues(Emitter &emitter, int64_t radix, int64_t digits) {
  Value places = emitter.iota(digits);
  return pow(filled(places, {}, radix), places);
}

/// Each number of the last axis becomes its digits, the lowest first.
Value toDigits(Value numbers, int64_t radix, int64_t digits) {
  Value split = unsqueeze(numbers, {-1}) / placeValues(numbers.emitter(), radix, digits) % radix;
  return regroup(split, numbers.rank() - 1, split.rank(), {numbers.size(-1) * digits});
}

/// The reverse, after zeros are added or digits dropped to make `count` numbers.
Value fromDigits(Value x, int64_t radix, int64_t digits, const SizeExpr &count) {
  x = regroup(pad(x, -1, 0, count * digits - x.size(-1)), x.rank() - 1, x.rank(), {count, digits});
  return reduceAway(Reduction::Sum, x * placeValues(x.emitter(), radix, digits), -1);
}

int64_t wordBits(ElementType type) {
  check(type == ElementType::U8 || type == ElementType::U32, "its words must be u8 or u32");
  return static_cast<int64_t>(byteSize(type)) * 8;
}

Value convertPack(const Call &call) {
  Code code = Code::read(call);
  int64_t axis = call.integer("axis", -1), groupBits = code.groupBits();
  ElementType word = call.elementType("output_type", ElementType::U8);
  Value x = cast(moveAxis(call.input(0), axis, -1), ElementType::I64);
  Value groups = fromDigits(x, code.radix, code.groupSize, ceilDiv(x.size(-1), code.groupSize));
  Value bits = toDigits(groups, 2, groupBits);
  Value words = fromDigits(bits, 2, wordBits(word), ceilDiv(bits.size(-1), wordBits(word)));
  return moveAxis(cast(words, word), -1, axis);
}

Value convertUnpack(const Call &call) {
  Code code = Code::read(call);
  int64_t axis = call.integer("axis", -1), groupBits = code.groupBits();
  int64_t width = wordBits(call.input(0).type());
  SizeExpr count = knownSize(call.input(1), "count"), groups = ceilDiv(count, code.groupSize);
  Value words = conform(moveAxis(call.input(0), axis, -1), -1, ceilDiv(groups * groupBits, width));
  Value bits = toDigits(cast(words, ElementType::I64), 2, width);
  Value codes = toDigits(fromDigits(bits, 2, groupBits, groups), code.radix, code.groupSize);
  return moveAxis(cast(slice(codes, -1, 0, count), ElementType::U8), -1, axis);
}

} // namespace

ConverterTable packingConverters() { return {{"Pack", convertPack}, {"Unpack", convertUnpack}}; }

} // namespace hotshape::onnx
