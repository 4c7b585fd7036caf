#include "ir/ops/Families.h"

namespace gradus {

void defineGradientMarkers(OpSet &ops) {
  ops.function("gradus::loss_seed(Tensor one) -> Tensor")
      .doc("`one`, unchanged. Marks where the backward pass starts, so that loss scaling can multiply it.")
      .differentiability(Differentiability::NotNeeded)
      .body([](Val one) { return one; });

  ops.function("gradus::gradient(Tensor parameter, Tensor gradient, Tensor reached) -> ()")
      .doc("Marks `gradient` as that of the loss in the input `parameter`. `reached` says whether the loss depended on "
           "it in this run; if not, `gradient` is zero.")
      .differentiability(Differentiability::NotNeeded)
      .effect()
      .body([](Val parameter, Val gradient, Val reached) {
        if (gradient.type().sizes() != parameter.type().sizes() || gradient.dtype() != parameter.dtype())
          fail(gradient, "the gradient {0} must have the type and sizes of {1}", gradient, parameter);
        if (reached.rank() != 0 || reached.dtype() != DType::Bool)
          fail(reached, "{0} must be a 0-d Bool tensor", reached);
        return Vals();
      });
}

} // namespace gradus
