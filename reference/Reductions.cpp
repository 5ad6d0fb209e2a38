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
    values_ = widen<T>(moved);
    length_ = countElements(ArrayRef(moved.shape()).take_back(axes.size()));
    count_ = countElements(ArrayRef(moved.shape()).drop_back(axes.size()));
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
    return restore(call, values_);
  }

  /// The result whose rows `function` gives, as positions.
  template <typename Function>
  Tensor replace(const Call &call, Function function) {
    std::vector<int64_t> positions;
    for (int64_t index = 0; index < count_; ++index)
      llvm::append_range(positions, function(row(index)));
    return restore(call, positions);
  }

private:
  /// Moves the axes back.
  template <typename Element>
  Tensor restore(const Call &call, const std::vector<Element> &rows) const {
    Shape shape, back(order_.size());
    for (int64_t axis : order_) {
      back[axis] = std::ssize(shape);
      shape.push_back(call.shape[axis]);
    }
    return transpose(narrow(rows, call.type, shape), back);
  }

  std::span<T> row(int64_t index) { return std::span(values_).subspan(index * length_, length_); }

  Shape order_;
  std::vector<T> values_;
  int64_t length_ = 0, count_ = 0;
};

template <typename T>
T combine(hs::ReduceKind kind, T total, T value) {
  if (kind == hs::ReduceKind::Min || kind == hs::ReduceKind::Max)
    return extreme(kind == hs::ReduceKind::Max, total, value);
  Wrapping<T> a = total, b = value;
  return kind == hs::ReduceKind::Prod ? a * b : a + b;
}

template <typename T>
T identityOf(hs::ReduceKind kind, ElementType type) {
  if (kind == hs::ReduceKind::Min || kind == hs::ReduceKind::Max)
    return startOfExtreme<T>(kind == hs::ReduceKind::Max, type);
  return kind == hs::ReduceKind::Prod ? 1 : 0;
}

template <typename T>
T reduceRow(hs::ReduceKind kind, std::span<T> row, T total) {
  for (T value : row)
    total = combine(kind, total, value);
  if (kind != hs::ReduceKind::Mean || (std::is_integral_v<T> && row.empty()))
    return total;
  return total / static_cast<T>(row.size());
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
    T start = identityOf<T>(kind, call.type);
    return Rows<T>(call.operands[0], op.getAxes()).reduce(call, [&](std::span<T> row) {
      return reduceRow(kind, row, start);
    });
  });
}

Tensor apply(hs::ScanOp op, const Call &call) {
  return visitWide(call.type, [&]<typename T>(T) {
    T start = identityOf<T>(op.getKind(), call.type);
    return Rows<T>(call.operands[0], op.getAxis()).update(call, [&](std::span<T> row) {
      T total = start;
      for (size_t step = 0; step < row.size(); ++step) {
        T &value = row[op.getReverse() ? row.size() - 1 - step : step];
        T before = std::exchange(total, combine(op.getKind(), total, value));
        value = op.getExclusive() ? before : total;
      }
    });
  });
}

Tensor apply(hs::TopKOp op, const Call &call) {
  int64_t count = call.shape[op.getAxis()];
  return visitWide(call.operands[0].type(), [&]<typename T>(T) {
    auto isBelow = [](T a, T b) { return !isNan(a) && (isNan(b) || a < b); };
    return Rows<T>(call.operands[0], op.getAxis()).replace(call, [&](std::span<T> row) {
      std::vector<int64_t> order(row.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::partial_sort(order, order.begin() + count, [&](int64_t a, int64_t b) {
        bool below = isBelow(row[a], row[b]), above = isBelow(row[b], row[a]);
        return below == above ? a < b : below == op.getSmallest();
      });
      order.resize(count);
      return order;
    });
  });
}

Tensor apply(hs::ScatterOp op, const Call &call) {
  std::optional<hs::ReduceKind> kind = op.getKind();
  std::vector<int64_t> targets = findElements(op, call, op.getAxis());
  return visitWide(call.type, [&]<typename T>(T) {
    std::vector<T> values = widen<T>(call.operands[0]), updates = widen<T>(call.operands[2]);
    for (auto [target, update] : llvm::zip(targets, updates))
      values[target] = kind ? combine(*kind, values[target], update) : update;
    return narrow(values, call.type, call.shape);
  });
}

Tensor apply(hs::ArgMaxOp op, const Call &call) { return findPositions(op, call, true); }

Tensor apply(hs::ArgMinOp op, const Call &call) { return findPositions(op, call, false); }

void softmax(std::span<double> row, bool takeLog) {
  double greatest = reduceRow(hs::ReduceKind::Max, row, -HUGE_VAL), total = 0;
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
    double center = op.getKind() == hs::NormalizeKind::Layer
                        ? reduceRow(hs::ReduceKind::Mean, row, 0.0)
                        : 0,
           squares = 0;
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
