#pragma once

#include "ir/Tensor.h"
#include "ir/Type.h"

#include <variant>

namespace gradus {

/// The value of an attribute.
class Literal {
public:
  struct None {
    bool operator==(const None &) const = default;
  };
  struct Sequence {
    enum Kind : uint8_t { List, Tuple, Dict };
    Kind kind = List;
    std::vector<Literal> items; ///< In a dict, keys and values in turn.
    bool operator==(const Sequence &) const;
  };
  /// Text that is printed again as it was read, but cannot run: `<Tensor>`, an enum's member, a complex number.
  struct Opaque {
    std::string text;
    bool operator==(const Opaque &) const = default;
  };

  Literal() = default;
  Literal(Scalar scalar) : content(scalar) {}
  Literal(std::string text) : content(std::move(text)) {}
  Literal(Sequence sequence) : content(std::move(sequence)) {}
  Literal(Opaque opaque) : content(std::move(opaque)) {}
  Literal(Type type) : content(std::move(type)) {}
  Literal(Tensor tensor) : content(std::make_shared<const Tensor>(std::move(tensor))) {}
  static Literal ofInts(ArrayRef<int64_t> values);

  bool isNone() const { return std::holds_alternative<None>(content); }
  // Each is null unless the literal is of that kind.
  const Scalar *scalar() const { return std::get_if<Scalar>(&content); }
  const std::string *string() const { return std::get_if<std::string>(&content); }
  const Sequence *sequence() const { return std::get_if<Sequence>(&content); }
  const Opaque *opaque() const { return std::get_if<Opaque>(&content); }
  const Type *type() const { return std::get_if<Type>(&content); }
  const Tensor *tensor() const;

  bool operator==(const Literal &other) const;

private:
  std::variant<None, Scalar, std::string, Sequence, Opaque, Type, std::shared_ptr<const Tensor>> content;
};

} // namespace gradus
