#pragma once

#include <gradus/base.hpp>
#include <nanobind/ndarray.h>

namespace gradus::python {

namespace nb = nanobind;

/// Borrows Python's arrays, through DLPack or the buffer protocol. Only one that is not dense is copied.
/// Needs the GIL to be made and destroyed, but not in between.
class Borrowed {
public:
  /// Names may be empty. Throws `TypeError` for what is no array of a known type in main memory.
  void add(nb::handle name, nb::handle array);
  void addAll(const nb::dict &arrays);

  std::span<const api::TensorView> views() const { return tensors; }

private:
  using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

  std::vector<std::pair<nb::object, Array>> owners;
  std::vector<api::TensorView> tensors;
};

/// A NumPy array that shares the elements. NumPy has no bfloat16, so that comes as `uint16`, which Gradus lacks.
nb::object toNumPy(api::Tensor tensor);

} // namespace gradus::python
