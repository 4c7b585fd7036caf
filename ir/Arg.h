#pragma once

#include "ir/Val.h"

namespace gradus {

/// An argument or a result of an operator while a graph is built: None, a constant number, a string, a `Val`, or a list
/// of these. Several results are a list.
class Arg {
public:
  using List = std::vector<Arg>;

  Arg() = default;
  Arg(std::nullopt_t) {}
  Arg(Scalar scalar) : content(scalar) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Arg(T number) : content(Scalar(number)) {}
  Arg(DType dtype) : Arg(static_cast<int64_t>(dtype)) {}
  Arg(std::string text) : content(std::move(text)) {}
  Arg(StringRef text) : content(text.str()) {}
  Arg(const char *text) : content(std::string(text)) {}
  /// A null `Val` is None.
  Arg(Val value);
  Arg(const Dim &dim);
  Arg(List items) : content(std::move(items)) {}
  Arg(const Vals &values) : content(List(values.begin(), values.end())) {}
  Arg(const Dims &dims) : content(List(dims.begin(), dims.end())) {}
  Arg(const Ints &values) : content(List(values.begin(), values.end())) {}
  Arg(ArrayRef<int64_t> values) : content(List(values.begin(), values.end())) {}
  template <class T> Arg(const std::optional<T> &value) : Arg(value ? Arg(*value) : Arg()) {}
  /// From None, a number, a string, or a list or tuple of these; else nothing.
  static std::optional<Arg> of(const Literal &literal);

  bool isNone() const { return std::holds_alternative<std::monostate>(content); }
  // Each is null unless the argument is of that kind.
  const Scalar *scalar() const { return std::get_if<Scalar>(&content); }
  const std::string *string() const { return std::get_if<std::string>(&content); }
  const Val *val() const { return std::get_if<Val>(&content); }
  const List *list() const { return std::get_if<List>(&content); }

  /// The type by which overloads are chosen. A `Val` that is a number has a number's type.
  Type type() const;
  /// Every `Val` in here, depth first.
  Vals vals() const;

private:
  std::variant<std::monostate, Scalar, std::string, Val, List> content;
};

} // namespace gradus
