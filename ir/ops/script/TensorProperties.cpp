#include "ir/ops/script/Script.h"

namespace gradus {

static void defineSizes(OpSet &ops) {
  script(ops, {"aten::size(Tensor self) -> int[]", "prim::shape(Tensor self) -> int[]"}, "The sizes.").body([](Val x) {
    return x.sizes();
  });
  script(ops, {"aten::size.int(Tensor self, int dim) -> int"}, "The size of a dimension.")
      .body([](Val x, int64_t axis) { return x.size(axis); });
  script(ops, {"aten::len.Tensor(Tensor t) -> int"}, "The size of the first dimension.").body([](Val x) {
    return x.size(0);
  });
  script(ops, {"aten::dim(Tensor self) -> int"}, "The number of dimensions.").body([](Val x) { return x.rank(); });
  script(ops, {"aten::numel(Tensor self) -> int"}, "The number of elements.").body([](Val x) { return x.numel(); });
}

static void defineTypes(OpSet &ops) {
  script(ops, {"prim::dtype(Tensor a) -> int"}, "The code of the element type.").body([](Val x) { return x.dtype(); });
  script(ops, {"aten::element_size(Tensor self) -> int"}, "The bytes of one element.").body([](Val x) {
    return byteSize(x.dtype());
  });
  script(ops, {"aten::is_floating_point(Tensor self) -> bool"}, "Whether the element type is floating.")
      .body([](Val x) { return isFloating(x.dtype()); });
  script(ops, {"prim::requires_grad(Tensor a) -> bool"}, "True for a floating tensor, since any may get a gradient.")
      .body([](Val x) { return isFloating(x.dtype()); });
  script(ops, {"prim::device(Tensor a) -> Device"}, "`cpu`, on every backend.").body([] { return "cpu"; });
  script(ops, {"prim::layout(Tensor a) -> int"}, "0: every tensor is strided.").body([] { return 0; });
  script(ops, {"prim::is_cpu(Tensor a) -> bool"}, "True, on every backend.").body([] { return true; });
  script(ops,
         {"prim::is_cuda(Tensor a) -> bool", "prim::is_meta(Tensor a) -> bool", "prim::is_mkldnn(Tensor a) -> bool",
          "prim::is_nested(Tensor a) -> bool", "prim::is_quantized(Tensor a) -> bool",
          "prim::is_sparse(Tensor a) -> bool", "aten::is_complex(Tensor self) -> bool",
          "aten::is_autocast_enabled(str? device_type=None) -> bool", "aten::is_autocast_cpu_enabled() -> bool"},
         "False.")
      .body([] { return false; });
}

static void defineStorage(OpSet &ops) {
  script(ops, {"aten::stride(Tensor self) -> int[]", "aten::stride.int(Tensor self, int dim) -> int"},
         "The strides that the tensor would have in PyTorch.");
  script(ops, {"aten::storage_offset(Tensor self) -> int"}, "Where the tensor would start in PyTorch's storage.");
  script(ops, {"aten::is_contiguous(Tensor self, MemoryFormat memory_format=contiguous_format) -> bool"},
         "Whether the tensor would have this memory format in PyTorch.");
  script(ops, {"prim::data(Tensor(a) a) -> Tensor(a)"}, "As `aten::detach`.");
  script(ops, {"aten::detach_(Tensor(a!) self) -> Tensor(a!)"}, "From here on, `self` passes no gradient back.");
  script(ops, {"aten::requires_grad_(Tensor(a!) self, bool requires_grad=True) -> Tensor(a!)"},
         "`self`. The command line decides what gets a gradient.");
  ops.composite("aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> "
                "Tensor(a)")
      .overload("aten::as_strided_(Tensor(a!) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> "
                "Tensor(a!)")
      .doc("A view of the storage that `self` would have in PyTorch, with these sizes, strides and offset.");
  ops.function("gradus::with_history(Tensor value, Tensor history) -> Tensor")
      .doc("`value`, whose gradient goes to `history`. A tensor becomes this when it is written through a detached "
           "view.")
      .body([](Val value, Val history) {
        if (value.dtype() != history.dtype() ||
            !llvm::all_of_zip(value.sizes(), history.sizes(), [](const Dim &a, const Dim &b) { return !differ(a, b); }))
          fail(value, "{0} is {1}, but {2} is {3}", value, value.type(), history, history.type());
        return value;
      })
      .grad("history", [](Val g) { return g; });
}

void defineTensorProperties(OpSet &ops) {
  defineSizes(ops);
  defineTypes(ops);
  defineStorage(ops);
}

} // namespace gradus
