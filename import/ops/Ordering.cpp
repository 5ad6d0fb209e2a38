// Running totals and top-k.
#include "import/Converter.h"

namespace hotshape::onnx {
namespace {

template <Reduction kKind>
Value cumulative(const Call &call) {
  return call.emitter().create<hs::ScanOp>(kKind, call.input(0).ir(),
                                           knownInt(call.input(1), "axis"), call.flag("exclusive"),
                                           call.flag("reverse"));
}

/// No one shift keeps all prefixes in range, so each is reduced on its own. That takes time in
/// proportion to the square of the axis's length.
Value convertLogCumSumExp(const Call &call) {
  Value x = call.input(0);
  int64_t axis = x.axis(call.integer("axis", 0));
  Value all = unsqueeze(widen(x), {axis});
  Value counts = positions(all, axis + 1) <= alongAxis(positions(x, axis), axis, all.rank());
  return cast(squeeze(logSumExp(where(counts, all, -kInfinity), {axis + 1}), {axis + 1}), x.type());
}

Values convertTopK(const Call &call) {
  Value x = call.input(0);
  int64_t axis = x.axis(call.integer("axis", -1));
  Sizes given = call.sizesFrom("k", 1).value_or(Sizes());
  check(given.size() == 1, "its k must be one value");
  call.emitter().requireAtMost(given.front(), x.size(axis), "its k is more than the axis holds");
  Value indices =
      call.emitter().create<hs::TopKOp>(x.ir(), given.front(), axis, !call.flag("largest", true));
  return {gatherElements(x, indices, axis), indices};
}

} // namespace

ConverterTable orderingConverters() {
  return {
      {"CumProd", cumulative<Reduction::Prod>},
      {"CumSum", cumulative<Reduction::Sum>},
      {"LogCumSumExp", convertLogCumSumExp},
      {"TopK", convertTopK},
  };
}

} // namespace hotshape::onnx
