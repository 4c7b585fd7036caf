#pragma once

#include "ir/Support.h"

namespace gradus {

/// A constant plus multiples of a stage's atoms, which are its loop variables and what cannot be linear in them.
class Index {
public:
  struct Term {
    int atom;
    int64_t factor;
    bool operator==(const Term &) const = default;
  };

  int64_t constant = 0;

  Index(int64_t constant = 0) : constant(constant) {}
  static Index of(int atom) {
    Index index;
    index.parts.push_back({atom, 1});
    return index;
  }

  /// By atom, and none with a factor of 0.
  ArrayRef<Term> terms() const { return parts; }
  int64_t factorOf(int atom) const;
  void drop(int atom);

  Index operator+(const Index &other) const;
  Index operator*(int64_t factor) const;
  Index operator-(const Index &other) const { return *this + other * -1; }
  bool operator==(const Index &) const = default;

private:
  SmallVector<Term, 3> parts;
};

using Indices = SmallVector<Index, 4>;

/// Both ends belong to it.
struct Interval {
  int64_t low = 0;
  int64_t high = 0;
};

} // namespace gradus
