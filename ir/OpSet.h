#pragma once

#include "ir/Operator.h"
#include "ir/Primitives.h"

#include <deque>

namespace gradus {

/// An axis of the first tensor argument, counted from the front and range-checked. A 0-d tensor has axis 0 too, as in
/// PyTorch.
struct Axis {
  int64_t index;
  operator int64_t() const { return index; }
};
/// Distinct axes of the first tensor argument, each as `Axis`, in the order given.
struct Axes : Ints {};
/// An argument that the formula does not read. Trailing ones can simply be left out of the lambda.
struct Ignored {};

namespace detail {

/// Reads one argument as the C++ type that a lambda asks for.
struct ArgReader {
  Builder &builder;
  ArrayRef<Arg> all;
  const Arg &arg;

  void read(Val &to) const;
  void read(Scalar &to) const;
  void read(int64_t &to) const;
  void read(double &to) const;
  void read(bool &to) const;
  void read(DType &to) const;
  void read(StringRef &to) const;
  void read(Dim &to) const;
  void read(Axis &to) const;
  void read(Axes &to) const;
  void read(Ints &to) const;
  void read(Dims &to) const;
  void read(Vals &to) const;
  void read(std::vector<double> &to) const;
  void read(Arg &to) const { to = arg; }
  void read(Ignored &) const {}
  template <class T> void read(std::optional<T> &to) const {
    if (!arg.isNone())
      read(to.emplace());
  }
};

template <class T> T readArg(Builder &builder, ArrayRef<Arg> args, size_t index) {
  T value{};
  ArgReader{builder, args, args[index]}.read(value);
  return value;
}

/// What a C++ parameter can take, to check it against the schema.
enum Takes : uint8_t { Tensors = 1, Numbers = 2, Strings = 4, AsList = 8, OrNone = 16, Anything = 32 };
template <class T> inline constexpr int takes = Numbers;
template <> inline constexpr int takes<Val> = Tensors | Numbers;
template <> inline constexpr int takes<StringRef> = Strings;
template <> inline constexpr int takes<Axes> = Numbers | AsList;
template <> inline constexpr int takes<Ints> = Numbers | AsList;
template <> inline constexpr int takes<Dims> = Numbers | AsList;
template <> inline constexpr int takes<std::vector<double>> = Numbers | AsList;
template <> inline constexpr int takes<Vals> = Tensors | Numbers | AsList;
template <> inline constexpr int takes<Arg> = Anything;
template <> inline constexpr int takes<Ignored> = Anything;
template <class T> inline constexpr int takes<std::optional<T>> = takes<T> | OrNone;

template <class Result> struct TypedRule {
  Rule<Result> rule;
  std::vector<int> signature;
};

template <class Result, bool WithBuilder, class... Params, class F, size_t... Index>
TypedRule<Result> erase(F formula, std::index_sequence<Index...>) {
  return {[formula](Builder &builder, [[maybe_unused]] ArrayRef<Arg> args) -> Result {
            // Braces fix the order of evaluation, and with it the order of the nodes that reading appends.
            [[maybe_unused]] std::tuple<Params...> values{readArg<Params>(builder, args, Index)...};
            if constexpr (WithBuilder)
              return formula(builder, std::move(std::get<Index>(values))...);
            else
              return formula(std::move(std::get<Index>(values))...);
          },
          {takes<Params>...}};
}

template <class Result, class... Params> struct Eraser {
  template <class F> static TypedRule<Result> of(F formula) {
    return erase<Result, false, std::remove_cvref_t<Params>...>(formula, std::index_sequence_for<Params...>());
  }
};
template <class Result, class... Params> struct Eraser<Result, Builder &, Params...> {
  template <class F> static TypedRule<Result> of(F formula) {
    return erase<Result, true, std::remove_cvref_t<Params>...>(formula, std::index_sequence_for<Params...>());
  }
};
template <class Result, class R, class... Params> Eraser<Result, Params...> eraserFor(R (*)(Params...));
template <class Result, class R, class C, class... Params>
Eraser<Result, Params...> eraserFor(R (C::*)(Params...) const);

template <class Result, class F> TypedRule<Result> typedRule(F formula) {
  if constexpr (std::is_pointer_v<F>)
    return decltype(eraserFor<Result>(formula))::of(formula);
  else
    return decltype(eraserFor<Result>(&F::operator()))::of(formula);
}

} // namespace detail

/// The table of operators while it is defined: `ops.composite(schema).doc(...).body(lambda)`.
///
/// A lambda takes an optional `Builder &`, then the schema's arguments in order, each as one of
///   Val                        a tensor, or a number that may vary at run time
///   Dim, Dims                  sizes and offsets that may vary at run time
///   int64_t, double, bool, Scalar, DType, StringRef, Ints, std::vector<double>, Axis, Axes      constants
///   Vals                       a list; None is a null `Val`
///   std::optional<any of these>, Arg, Ignored
/// and returns a `Val`, `Vals` (several results, or one list), a number, a `Dim` or an `Arg`.
class OpSet {
public:
  class Entry {
  public:
    /// Another schema with the same doc, traits and body.
    Entry &overload(StringRef schema);
    Entry &doc(StringRef text);
    Entry &autocast(Autocast policy);
    Entry &differentiability(Differentiability value);
    Entry &aliasing(Aliasing value);
    Entry &effect();
    Entry &random();
    /// Derives `name_(Tensor(a!) self, ...)` from each schema.
    Entry &inPlace();
    /// Derives `name(..., Tensor(a!) out)` from each schema, with one `out` for each result. A factory's `dtype`,
    /// `layout`, `device` and `pin_memory` are not in that form; its `dtype` is that of `out`.
    Entry &out();

    template <class F> Entry &body(F formula) { return setBody(detail::typedRule<Arg>(formula)); }
    template <class F> Entry &shape(F rule) { return setShape(detail::typedRule<Type>(rule)); }
    /// The gradient of one argument: `rule(g, result, arguments...)`, of that argument's type and sizes.
    template <class F> Entry &grad(StringRef argument, F rule) {
      return setGradient(argument, detail::typedRule<Arg>(rule));
    }
    /// All gradients at once: `rule(Vals gs, Vals results, arguments...)` gives a `Val`, or null, for each tensor
    /// operand.
    template <class F> Entry &grads(F rule) { return setJointGradient(detail::typedRule<Arg>(rule)); }
    /// Wraps the body set before, for behaviour that a family shares, such as type promotion.
    Entry &around(std::function<Arg(Builder &, const Schema &, Arg::List, const Rule<Arg> &body)> wrapper);

  private:
    friend class OpSet;
    Entry &setBody(detail::TypedRule<Arg> rule);
    Entry &setShape(detail::TypedRule<Type> rule);
    Entry &setGradient(StringRef argument, detail::TypedRule<Arg> rule);
    Entry &setJointGradient(detail::TypedRule<Arg> rule);

    Operator prototype;
    std::vector<std::string> schemas;
    std::vector<std::vector<int>> signatures;
    std::vector<std::pair<std::string, Rule<Arg>>> namedGradients;
    std::vector<std::function<Arg(Builder &, const Schema &, Arg::List, const Rule<Arg> &)>> wrappers;
    bool hasInPlace = false;
    bool hasOut = false;
  };

  /// Defines a family, under the title that it has in the operator reference.
  void add(StringRef family, void (*define)(OpSet &));

  Entry &composite(StringRef schema) { return define(Operator::Kind::Composite, Primitive::None, schema); }
  Entry &function(StringRef schema) { return define(Operator::Kind::Function, Primitive::None, schema); }
  Entry &primitive(Primitive primitive, StringRef schema) {
    return define(Operator::Kind::Primitive, primitive, schema);
  }

  /// One operator for each schema and derived form.
  std::deque<Operator> finish() const;

private:
  Entry &define(Operator::Kind kind, Primitive primitive, StringRef schema);

  std::deque<Entry> entries;
  StringRef currentFamily;
};

} // namespace gradus
