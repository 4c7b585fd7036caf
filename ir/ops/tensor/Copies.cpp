#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

namespace {
enum MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
} // namespace

/// A memory format changes strides and never values, so all that is left is to check it.
static Val inFormat(Val x, std::optional<int64_t> format) {
  if (format && (*format < Contiguous || *format > ChannelsLast3d))
    fail(x, "{0} is not a memory format", *format);
  if (int64_t rank = format == ChannelsLast ? 4 : 5; format >= ChannelsLast && x.rank() != rank)
    fail(x, "this memory format needs {0} axes, but {1} has {2}", rank, x, x.rank());
  return x;
}

/// Returns `x` itself only where PyTorch does, since the result then shares its storage.
static Val to(Val x, std::optional<DType> dtype, bool copies, std::optional<int64_t> format = std::nullopt) {
  x = inFormat(x.asNumber(false), format);
  if (dtype && *dtype != x.dtype())
    return convert(x, *dtype);
  return copies || format >= ChannelsLast ? elementwise(Primitive::Copy, {x}) : x;
}

static void defineConversions(OpSet &ops) {
  using OptionalType = std::optional<DType>;
  using Format = std::optional<int64_t>;
  auto define = [&](StringRef head, StringRef tail = ", MemoryFormat? memory_format=None") -> OpSet::Entry & {
    return ops
        .composite(
            gradus::format("aten::to.{0}, bool non_blocking=False, bool copy=False{1}) -> Tensor(a)", head, tail))
        .doc("Converts the element type. Devices bind nothing.")
        .aliasing(Aliasing::IfBodyIsIdentity);
  };
  define("dtype(Tensor(a) self, ScalarType dtype").body(+[](Val x, DType dtype, Ignored, bool copies, Format format) {
    return to(x, dtype, copies, format);
  });
  define("device(Tensor(a) self, Device device, ScalarType dtype")
      .body(+[](Val x, Ignored, DType dtype, Ignored, bool copies, Format format) {
        return to(x, dtype, copies, format);
      });
  define("other(Tensor(a) self, Tensor other").body(+[](Val x, Val other, Ignored, bool copies, Format format) {
    return to(x, other.dtype(), copies, format);
  });
  define("dtype_layout(Tensor(a) self, *, " + factoryOptions())
      .body(+[](Val x, OptionalType dtype, Ignored, Ignored, Ignored, Ignored, bool copies, Format format) {
        return to(x, dtype, copies, format);
      });
  define("prim_Device(Tensor(a) self, Device? device, int? dtype=None", "")
      .body(+[](Val x, Ignored, OptionalType dtype, Ignored, bool copies) { return to(x, dtype, copies); });
  define("prim_dtype(Tensor(a) self, int? dtype=None", "").body(+[](Val x, OptionalType dtype, Ignored, bool copies) {
    return to(x, dtype, copies);
  });
  define("prim_other(Tensor(a) self", "").body(+[](Val x, Ignored, bool copies) {
    return to(x, std::nullopt, copies);
  });
  ops.composite(gradus::format(
                    "aten::_to_copy(Tensor self, *, {0}, bool non_blocking=False, MemoryFormat? memory_format=None) -> "
                    "Tensor",
                    factoryOptions()))
      .doc("A copy, in another element type if one is given.")
      .body(+[](Val x, OptionalType dtype) { return to(x, dtype, false); });
  ops.composite("aten::type_as(Tensor(a) self, Tensor other) -> Tensor(a)")
      .doc("Converts to the element type of `other`.")
      .aliasing(Aliasing::IfBodyIsIdentity)
      .body(+[](Val x, Val other) { return to(x, other.dtype(), false); });
  for (DType dtype : allDTypes())
    if (dtype != DType::Bool && dtype != DType::BFloat16)
      ops.composite(gradus::format("aten::_cast_{0}(Tensor(a) self, bool non_blocking=False) -> Tensor(a)", dtype))
          .doc(gradus::format("Converts to `{0}`.", dtype))
          .aliasing(Aliasing::IfBodyIsIdentity)
          .body([dtype](Val x) { return to(x, dtype, false); });
  ops.composite("aten::cpu(Tensor(a) self) -> Tensor(a)")
      .overload("aten::cuda(Tensor(a) self) -> Tensor(a)")
      .doc("The tensor itself: devices bind nothing.")
      .body(+[](Val x) { return x; });
  ops.composite(
         "aten::to_sparse(Tensor self, *, Layout? layout=None, int[2]? blocksize=None, int? dense_dim=None) -> Tensor")
      .doc("A copy that stays dense. Only the elements that are not zero get a gradient.")
      .body(+[](Val x) { return where(convert(x, DType::Bool), x, false); });
  ops.composite("aten::to_dense(Tensor self, ScalarType? dtype=None, *, bool? masked_grad=None) -> Tensor")
      .doc("A copy: every tensor is dense.")
      .body(+[](Val x, OptionalType dtype) { return to(x, dtype, false); });
}

/// `source` in the type and sizes of `x`.
static Val copyOver(Val x, Val source) {
  Val converted = convert(source, x.dtype()).asNumber(false);
  return broadcastTo(converted, x.sizes());
}

void defineCopies(OpSet &ops) {
  defineConversions(ops);
  ops.composite("aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor")
      .doc("A copy with storage of its own.")
      .body(inFormat);
  ops.composite("aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)")
      .doc("The tensor itself if it has this memory format, else a copy that has.")
      .aliasing(Aliasing::IfStridesMatch)
      .body(inFormat);
  ops.composite("aten::copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor")
      .doc("`src`, converted and broadcast to the type and sizes of `self`.")
      .body(copyOver)
      .inPlace();
  ops.composite("aten::fill.Scalar(Tensor self, Scalar value) -> Tensor")
      .overload("aten::fill.Tensor(Tensor self, Tensor value) -> Tensor")
      .doc("`value`, in the type and sizes of `self`.")
      .body(+[](Val x, Val value) { return copyOver(x, fillValue(value, x.dtype())); })
      .inPlace();
  ops.composite("aten::zero(Tensor self) -> Tensor")
      .doc("Zeros, in the type and sizes of `self`.")
      .body(+[](Val x) { return fullLike(x, 0); })
      .inPlace();
}

} // namespace gradus
