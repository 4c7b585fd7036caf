#pragma once

#include "ir/Builder.h"

/// The partial evaluator behind `specialize`.
namespace gradus::partial {

struct Cell;
struct Item;
struct TensorObject;
using Items = std::vector<Item>;

/// What a value of the user's graph stands for while that graph is evaluated.
struct Item {
  enum class Kind : uint8_t {
    None,
    Unset,    ///< `prim::Uninitialized`: passed on, but never read.
    Unknown,  ///< Has no form in a specialized graph. Using it is an error, whose cause is `text`.
    Constant, ///< The number `scalar`.
    Value,    ///< `value`: a number that the data decide, or the contents of a storage.
    Tensor,   ///< `tensor`.
    String,   ///< `text`. Devices are strings too.
    Module,   ///< The module whose attributes' names start with `text`.
    Tuple,    ///< `parts`. Also the contents of a list, and of a dict or an object with keys and values in turn.
    Stack,    ///< The contents of a list whose length the data decide, along the first axis of `value`.
              ///< `cell` stands for the storages of its elements.
    List,     ///< `cell`.
    Dict,     ///< `cell`.
    Object,   ///< `cell`, of the class `text`.
    Maybe,    ///< The one part where the 0-d `value` holds, else None.
    Future,   ///< The result of a task, then the outputs of its `gradus::wait` nodes.
  };

  Kind kind = Kind::None;
  /// How many tuples deep `parts` goes.
  int depth = 0;
  Scalar scalar;
  Val value;
  TensorObject *tensor = nullptr;
  Cell *cell = nullptr;
  std::string text;
  std::shared_ptr<Items> sharedParts;

  static Item of(Scalar scalar) { return {.kind = Kind::Constant, .scalar = scalar}; }
  static Item of(Val value) { return {.kind = Kind::Value, .value = value}; }
  static Item of(TensorObject &tensor) { return {.kind = Kind::Tensor, .tensor = &tensor}; }
  static Item string(std::string text) { return {.kind = Kind::String, .text = std::move(text)}; }
  static Item unknown(std::string cause) { return {.kind = Kind::Unknown, .text = std::move(cause)}; }
  static Item tuple(Items parts, Kind kind = Kind::Tuple);

  bool is(Kind other) const { return kind == other; }
  bool isNumber() const { return is(Kind::Constant) || is(Kind::Value); }
  ArrayRef<Item> parts() const { return *sharedParts; }
  /// Copies the parts first if another item shares them.
  Items &editParts();
  /// Python's `is`, with equal constants and strings counting as one object.
  bool isSameAs(const Item &other) const;
  /// "a list", for messages.
  StringRef describe() const;
};

/// The element type of a `bool`, an `int` or a `float`; else nothing.
std::optional<DType> numberType(const Type &type);

/// An exception of the user's program. Under a condition that the data decide, it becomes a `gradus::check`.
struct Raised {
  Location location;
  std::string message;
};

/// Bounds the nesting of tuples, lists and dicts.
inline constexpr int MaxNesting = 200;

} // namespace gradus::partial
