#pragma once

#include "bundle/runtime/Image.h"
#include "bundle/runtime/Memory.h"

namespace gradus::runtime {

/// The last error of one trainer.
class Message {
public:
  /// Gives false, for a function that fails to return.
  [[gnu::format(printf, 2, 3)]] bool set(const char *format, ...);
  const char *text() const { return characters; }

private:
  char characters[8192] = "";
};

double numberAt(Element element, const std::byte *elements, int64_t position = 0);

/// The named tensors, each in the layout that the kernels want. A function that gives false has set the message, and
/// has changed nothing.
class State {
public:
  State(const Image &image, Tables tables) : image(image), tables(tables), tensors(tables[image.tensors]) {}

  /// Allocates, and gives all but the computed tensors their first values. Gives false if memory is short.
  bool start();
  std::byte *memory() const { return pages.data(); }

  /// Null if there is no such tensor.
  const NamedTensor *find(Span<char> name) const;
  const char *nameOf(const NamedTensor &tensor) const { return tables[tensor.name].data; }
  bool requireValue(const NamedTensor &tensor);
  bool requireAllValues();

  // The elements are in row-major order.
  void read(const NamedTensor &tensor, std::byte *elements) const;
  /// Also sets the master copy, in `spare`, which has `spareBytes(tensor)`.
  void write(const NamedTensor &tensor, const std::byte *elements, std::byte *spare);
  bool write(const NamedTensor &tensor, const std::byte *elements);
  int64_t spareBytes(const NamedTensor &tensor) const { return tensor.master < 0 ? 0 : tensors[tensor.master].bytes(); }

  const Image &image;
  const Tables tables;
  const Span<NamedTensor> tensors;
  Message error;

private:
  void markSet(const NamedTensor &tensor);
  bool writeRepeated(const NamedTensor &tensor);

  Pages pages;
  Array<bool> hasValue;
  int64_t valueCount = 0;
};

} // namespace gradus::runtime
