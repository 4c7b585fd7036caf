#pragma once

#include "interpreter/runtime/System.h"

/// What runs compiled kernels, in this process and in a bundle alike. It uses no C++ library, exceptions or globals.
namespace gradus::runtime {

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }

template <class T> void exchangeValues(T &a, T &b) {
  T first = a;
  a = b;
  b = first;
}

/// Stores a value unless it is there already: other threads keep what is not written in their caches.
template <class T> void refresh(T &place, T value) {
  if (place != value)
    place = value;
}

template <class T> struct Span {
  const T *data = nullptr;
  int64_t size = 0;

  const T *begin() const { return data; }
  const T *end() const { return data + size; }
  const T &operator[](int64_t index) const { return data[index]; }
};

/// An array within `Tables`.
template <class T> struct List {
  int64_t offset = 0;
  int64_t size = 0;
};

/// What the compiler has decided, as bytes that hold no address, and so can be written into an object file as they are.
struct Tables {
  const std::byte *start = nullptr;

  template <class T> Span<T> operator[](List<T> list) const {
    return {reinterpret_cast<const T *>(start + list.offset), list.size};
  }
};

/// A reference to something that can be called, and that outlives it.
template <class Signature> class Callback;
template <class Result, class... Parameters> class Callback<Result(Parameters...)> {
public:
  Callback() = default;
  template <class Callee>
  Callback(const Callee &callee)
      : callee(&callee), invoke([](const void *erased, Parameters... arguments) -> Result {
          return (*static_cast<const Callee *>(erased))(arguments...);
        }) {}

  explicit operator bool() const { return invoke != nullptr; }
  Result operator()(Parameters... arguments) const { return invoke(callee, arguments...); }

private:
  const void *callee = nullptr;
  Result (*invoke)(const void *, Parameters...) = nullptr;
};

} // namespace gradus::runtime
