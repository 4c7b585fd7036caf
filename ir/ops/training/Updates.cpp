#include "ir/ops/training/Updates.h"

#include "ir/OpSet.h"
#include "ir/ops/SizeChecks.h"

#include "llvm/ADT/bit.h"

namespace gradus {

static Val rateFor(Val parameter, Val rate) {
  if (rate.numel() != 1)
    fail(rate, "the learning rate must have one element, but {0} has sizes {1}", rate, toString(rate.sizes()));
  return convert(reshape(rate, {}), computeType(parameter.dtype()));
}

static Val inTypeOf(Val parameter, Val x) { return convert(x, computeType(parameter.dtype())); }

Val withWeightDecay(Val gradient, Val parameter, double weightDecay) {
  gradient = inTypeOf(parameter, gradient);
  return weightDecay == 0 ? gradient : gradient + widen(parameter) * weightDecay;
}

Val descend(Val parameter, Val direction, Val rate) {
  Val factor = rateFor(parameter, rate);
  Val change = inTypeOf(parameter, direction) * factor;
  return convert(widen(parameter) - change, parameter.dtype());
}

MomentumStep descendWithMomentum(Val parameter, Val velocity, Val gradient, Val rate, double momentum, bool nesterov) {
  gradient = inTypeOf(parameter, gradient);
  Val next = inTypeOf(parameter, velocity) * momentum + gradient;
  Val direction = nesterov ? gradient + next * momentum : next;
  return {descend(parameter, direction, rate), convert(next, velocity.dtype())};
}

Val scatterRows(Val table, Val rows, Val values, Combine combine) {
  Dims sizes(table.rank(), 1);
  sizes[0] = rows.size(0);
  return scatter(table, reshape(rows, sizes), convert(values, table.dtype()), 0, combine);
}

Val descendRows(Val parameter, Val rows, Val values, Val rate) {
  Val factor = -rateFor(parameter, rate);
  Val change = inTypeOf(parameter, values) * factor;
  if (!isLowPrecision(parameter.dtype()))
    return scatterRows(parameter, rows, change);
  // Adding to the table itself would round once for each repeat of a row.
  RowGroups groups(rows);
  Val stepped = widen(take(parameter, rows, 0)) + take(groups.sum(change), groups.firsts(), 0);
  return scatterRows(parameter, rows, stepped, Combine::Set);
}

Val refreshRows(Val parameter, Val master, Val rows) {
  return scatterRows(parameter, rows, take(master, rows, 0), Combine::Set);
}

RowGroups::RowGroups(Val rows) {
  Val order = argsort(rows, 0);
  Val sorted = take(rows, order, 0);
  Val position = iota(rows.builder(), rows.size(0));
  Val previous = take(sorted, max(position - 1, 0), 0);
  Val start = scan(where(sorted != previous, position, 0), 0, Combine::Max);
  first = scatterRows(position, order, take(order, start, 0), Combine::Set);
}

Val RowGroups::sum(Val values) const { return scatterRows(fullLike(values, 0), first, values); }

namespace {

void requireFloating(Val parameter) {
  if (!isFloating(parameter.dtype()))
    fail(parameter, "the parameter {0} holds {1}, but must be floating", parameter, parameter.dtype());
}

void requireLike(Val parameter, Val other, StringRef role) {
  requireFloating(parameter);
  bool fits = other.rank() == parameter.rank();
  for (int64_t axis = 0; fits && axis < parameter.rank(); ++axis)
    fits = !mismatched(other.size(axis), parameter.size(axis));
  if (!fits)
    fail(parameter, "the {0} {1} has sizes {2}, but the parameter {3} has {4}", role, other, toString(other.sizes()),
         parameter, toString(parameter.sizes()));
  if (!isFloating(other.dtype()))
    fail(parameter, "the {0} {1} holds {2}, but must be floating", role, other, other.dtype());
}

void requireRowList(Val rows, Val values) {
  if (rows.rank() != 1 || !isInteger(rows.dtype()))
    fail(rows, "the rows {0} must be a vector of integers", rows);
  if (values.rank() == 0 || mismatched(rows.size(0), values.size(0)))
    fail(rows, "{0} lists {1} rows, but {2} has sizes {3}", rows, rows.size(0), values, toString(values.sizes()));
}

void requireSparseGradient(Val parameter, Val rows, Val values) {
  requireFloating(parameter);
  requireRowList(rows, values);
  auto widthOf = [](Val x) { return toString(Dims(llvm::drop_begin(x.sizes()))); };
  if (parameter.rank() == 0)
    fail(parameter, "the parameter {0} has no rows", parameter);
  if (widthOf(values) != widthOf(parameter))
    fail(parameter, "a row of {0} has sizes {1}, but a row of the parameter {2} has {3}", values, widthOf(values),
         parameter, widthOf(parameter));
}

Val sgd(Val parameter, Val gradient, Val rate, double weightDecay, double shrink) {
  requireLike(parameter, gradient, "gradient");
  Val direction = withWeightDecay(gradient, parameter, weightDecay);
  return convert(descend(shrink == 1 ? parameter : widen(parameter) * shrink, direction, rate), parameter.dtype());
}

Vals momentumSgd(Val parameter, Val velocity, Val gradient, Val rate, double momentum, bool nesterov,
                 double weightDecay) {
  requireLike(parameter, velocity, "velocity");
  requireLike(parameter, gradient, "gradient");
  MomentumStep step = descendWithMomentum(parameter, velocity, withWeightDecay(gradient, parameter, weightDecay), rate,
                                          momentum, nesterov);
  return {step.parameter, step.velocity};
}

Val sparseSgd(Val parameter, Val rows, Val values, Val rate, bool checkRows) {
  requireSparseGradient(parameter, rows, values);
  rows = checkRows ? checkIndex(rows, parameter.size(0), "row") : convert(rows, DType::Long);
  return descendRows(parameter, rows, values, rate);
}

/// Where each of `rows` stands in `listed`, by binary search.
Val findRows(Val listed, Val rows) {
  listed = convert(listed, DType::Long);
  rows = convert(rows, DType::Long);
  int64_t count = listed.extent(0);
  Val order = argsort(listed, 0);
  Val sorted = take(listed, order, 0);
  Val below = fullLike(rows, 0);
  for (auto stride = static_cast<int64_t>(llvm::bit_floor<uint64_t>(count)); stride > 0; stride /= 2) {
    Val further = min(below + stride, count);
    below = where(take(sorted, further - 1, 0) < rows, further, below);
  }
  Val isListed = take(sorted, below, 0) == rows;
  check(rows, isListed & (below < count), "the sparse parameter has no row {}");
  return take(order, below, 0);
}

/// The tensor that an in-place update computes on, and the way back into its arguments.
class Weights {
public:
  Weights(Val parameter, std::optional<Val> master, bool isMultiPrecision) : parameter(parameter) {
    if (!isMultiPrecision)
      return;
    if (!master)
      fail(parameter, "multi_precision needs a master for {0}", parameter);
    requireLike(parameter, *master, "master");
    if (master->dtype() != computeType(parameter.dtype()))
      fail(parameter, "the master {0} holds {1}, but must hold {2}", *master, master->dtype(),
           computeType(parameter.dtype()));
    this->master = *master;
  }

  Val get() const { return master ? master : parameter; }

  /// `rows`, unless null, are the only ones that changed.
  Val set(Val value, Val rows = {}) const {
    auto &assign = parameter.builder().effects.assign;
    if (master) {
      assign(master, value);
      value = rows ? refreshRows(parameter, value, convert(rows, DType::Long)) : convert(value, parameter.dtype());
    }
    assign(parameter, value);
    return value;
  }

private:
  Val parameter;
  Val master;
};

void defineInPlaceForms(OpSet &ops) {
  ops.composite("gradus::sgd_(Tensor(a!) param, Tensor grad, Tensor lr, Tensor(b!)? master=None, "
                "bool multi_precision=False, float weight_decay=0.) -> Tensor(a!)")
      .doc("`param -= lr * (grad + weight_decay * param)`. With `multi_precision` it steps `master`, and rounds that "
           "into `param`.")
      .differentiability(Differentiability::Forbidden)
      .body([](Val parameter, Val gradient, Val rate, std::optional<Val> master, bool isMulti, double weightDecay) {
        Weights weights(parameter, master, isMulti);
        return weights.set(sgd(weights.get(), gradient, rate, weightDecay, 1));
      });

  ops.composite("gradus::momentum_sgd_(Tensor(a!) param, Tensor(c!) velocity, Tensor grad, Tensor lr, float momentum, "
                "Tensor(b!)? master=None, bool multi_precision=False, bool nesterov=False, float weight_decay=0.) -> "
                "Tensor(a!)")
      .doc("`gradus::momentum_sgd` in place, with a master as in `gradus::sgd_`.")
      .differentiability(Differentiability::Forbidden)
      .body([](Builder &builder, Val parameter, Val velocity, Val gradient, Val rate, double momentum,
               std::optional<Val> master, bool isMulti, bool nesterov, double weightDecay) {
        Weights weights(parameter, master, isMulti);
        Vals next = momentumSgd(weights.get(), velocity, gradient, rate, momentum, nesterov, weightDecay);
        builder.effects.assign(velocity, next[1]);
        return weights.set(next[0]);
      });

  ops.composite("gradus::sparse_sgd_(Tensor(a!) param, Tensor rows, Tensor values, Tensor lr, Tensor(b!)? master=None, "
                "bool multi_precision=False) -> Tensor(a!)")
      .doc("`gradus::sparse_sgd` in place, with a master as in `gradus::sgd_`.")
      .differentiability(Differentiability::Forbidden)
      .body([](Val parameter, Val rows, Val values, Val rate, std::optional<Val> master, bool isMulti) {
        Weights weights(parameter, master, isMulti);
        return weights.set(sparseSgd(weights.get(), rows, values, rate, true), rows);
      });

  ops.composite("gradus::sparse_table_sgd_(Tensor(a!) param, Tensor param_rows, Tensor rows, Tensor values, Tensor lr, "
                "Tensor(b!)? master=None, bool multi_precision=False) -> Tensor(a!)")
      .doc("`gradus::sparse_sgd_` for a sparse parameter, which holds only the rows `param_rows`, in that order. A row "
           "that it lacks is an error.")
      .differentiability(Differentiability::Forbidden)
      .body([](Val parameter, Val listed, Val rows, Val values, Val rate, std::optional<Val> master, bool isMulti) {
        Weights weights(parameter, master, isMulti);
        requireRowList(listed, parameter);
        requireRowList(rows, values);
        Val slots = findRows(listed, rows);
        return weights.set(sparseSgd(weights.get(), slots, values, rate, false), slots);
      });
}

} // namespace

void defineUpdates(OpSet &ops) {
  ops.function("gradus::sgd(Tensor param, Tensor grad, Tensor lr, *, float weight_decay=0., float shrink=1.) -> Tensor")
      .doc("`shrink * param - lr * (grad + weight_decay * param)`, which must be written back to `param`.")
      .differentiability(Differentiability::Forbidden)
      .body(sgd);

  ops.function("gradus::momentum_sgd(Tensor param, Tensor velocity, Tensor grad, Tensor lr, *, float momentum, "
               "bool nesterov=False, float weight_decay=0.) -> (Tensor, Tensor)")
      .doc("With `g = grad + weight_decay * param` and `v = momentum * velocity + g`: `param - lr * v` (Nesterov: "
           "`param - lr * (g + momentum * v)`) and `v`, which must be written back to `param` and `velocity`.")
      .differentiability(Differentiability::Forbidden)
      .body(momentumSgd);

  ops.function("gradus::sparse_sgd(Tensor param, Tensor rows, Tensor values, Tensor lr, *, bool check_rows=True) -> "
               "Tensor")
      .doc(
          "`param` less `lr * values[i]` at row `rows[i]`, which must be written back to `param`. Rows may repeat, and "
          "there may be none. A row out of range is an error; without `check_rows` it is clamped.")
      .differentiability(Differentiability::Forbidden)
      .body(sparseSgd);

  defineInPlaceForms(ops);
}

} // namespace gradus
