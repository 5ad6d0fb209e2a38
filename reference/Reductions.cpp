// The ops that work on rows: all the elements along some axes.
#include "reference/Rules.h"

#include <numeric>

using llvm::ArrayRef;

namespace hotshape::reference {
namespace {

/// A tensor with some axes moved to the end, so that its rows lie one after another.
template <typename T>
class Rows {
public:
  Rows(const Tensor &input, ArrayRef<int64_t> axes) {
    for (int64_t axis = 0; axis < std::ssize(input.shape()); ++axis)
      if (!llvm::is_contained(axes, axis))
        order_.push_back(axis);
    llvm::append_range(order_, axes);
    Tensor moved = transpose(input, order_);
    shape_ = moved.shape();
    values_ = widen<T>(moved);
    length_ = countElements(ArrayRef(shape_).take_back(axes.size()));
    count_ = countElements(ArrayRef(shape_).drop_back(axes.size()));
  }

  /// The result that has one element per row.
  template <typename Function>
  Tensor reduce(const Call &call, Function function) {
    Tensor result(call.type, call.shape);
    for (int64_t index = 0; index < count_; ++index)
      store(result, index, function(row(index)));
    return result;
  }

  /// The result that has the input's shape, after `function` has changed each row.
  template <typename Function>
  Tensor update(const Call &call, Function function) {
    for (int64_t index = 0; index < count_; ++index)
      function(row(index));
    Shape back(order_.size());
    for (int64_t axis = 0; axis < std::ssize(order_); ++axis)
      back[order_[axis]] = axis;
    return transpose(narrow(values_, call.type, shape_), back);
  }

private:
  std::span<T> row(int64_t index) { return std::span(values_).subspan(index * length_, length_); }

  Shape order_, shape_;
  std::vector<T> values_;
  int64_t length_ = 0, count_ = 0;
};

template <typename T>
T sum(std::span<T> row) {
  Wrapping<T> total = 0;
  for (T value : row)
    total += value;
  return total;
}

template <typename T>
T mean(std::span<T> row) {
  if constexpr (std::is_floating_point_v<T>)
    return sum(row) / static_cast<T>(row.size());
  else
    return row.empty() ? 0 : static_cast<T>(sum(row)) / static_cast<T>(row.size());
}

template <typename T>
T findExtreme(std::span<T> row, bool greater, T start) {
  return std::accumulate(row.begin(), row.end(), start,
                         [&](T a, T b) { return extreme(greater, a, b); });
}

template <typename Op>
Tensor findPositions(Op op, const Call &call, bool greater) {
  bool wantsLast = op.getSelectLastIndex();
  return visitWide(call.operands[0].type(), [&]<typename T>(T) {
    auto beats = [&](T a, T b) { return !isNan(b) && (isNan(a) || (greater ? a > b : a < b)); };
    return Rows<T>(call.operands[0], op.getAxis()).reduce(call, [&](std::span<T> row) {
      int64_t best = 0;
      for (int64_t index = 1; index < std::ssize(row); ++index)
        if (wantsLast ? !beats(row[best], row[index]) : beats(row[index], row[best]))
          best = index;
      return best;
    });
  });
}

} // namespace

Tensor apply(hs::ReduceOp op, const Call &call) {
  hs::ReduceKind kind = op.getKind();
  return visitWide(call.type, [&]<typename T>(T) {
    T start = startOfExtreme<T>(kind == hs::ReduceKind::Max, call.type);
    return Rows<T>(call.operands[0], op.getAxes()).reduce(call, [&](std::span<T> row) -> T {
      switch (kind) {
      case hs::ReduceKind::Sum:
        return sum(row);
      case hs::ReduceKind::Mean:
        return mean(row);
      case hs::ReduceKind::Prod:
        return std::accumulate(row.begin(), row.end(), Wrapping<T>{1}, std::multiplies<>());
      default:
        return findExtreme(row, kind == hs::ReduceKind::Max, start);
      }
    });
  });
}

Tensor apply(hs::ArgMaxOp op, const Call &call) { return findPositions(op, call, true); }

Tensor apply(hs::ArgMinOp op, const Call &call) { return findPositions(op, call, false); }

void softmax(std::span<double> row, bool takeLog) {
  double greatest = findExtreme(row, true, -HUGE_VAL), total = 0;
  for (double &value : row) {
    value -= greatest;
    total += std::exp(value);
  }
  for (double &value : row)
    value = takeLog ? value - std::log(total) : std::exp(value) / total;
}

Tensor apply(hs::SoftmaxOp op, const Call &call) {
  return Rows<double>(call.operands[0], op.getAxis()).update(call, [&](std::span<double> row) {
    softmax(row, op.getLog());
  });
}

Tensor apply(hs::NormalizeOp op, const Call &call) {
  return Rows<double>(call.operands[0], op.getAxes()).update(call, [&](std::span<double> row) {
    double center = op.getKind() == hs::NormalizeKind::Layer ? mean(row) : 0, squares = 0;
    for (double &value : row) {
      value -= center;
      squares += value * value;
    }
    double deviation = std::sqrt(squares / static_cast<double>(row.size()) + op.getEpsilon());
    for (double &value : row)
      value /= deviation;
  });
}

} // namespace hotshape::reference
