#include "ir/ops/Families.h"

namespace gradus {

void defineGradientMarkers(OpSet &ops) {
  ops.function("gradus::loss_seed(Tensor one) -> Tensor")
      .doc("`one`, unchanged. Marks where the backward pass starts, so that loss scaling can multiply it.")
      .differentiability(Differentiability::NotNeeded)
      .body([](Val one) { return one; });

  ops.function("gradus::gradient(Tensor parameter, Tensor gradient, Tensor reached) -> ()")
      .doc("Marks `gradient` as that of the loss in the input `parameter`. `reached` says whether the loss depended on "
           "it in this run; if not, `gradient` is zero. That of a 16-bit parameter may be `Float`.")
      .differentiability(Differentiability::NotNeeded)
      .effect()
      .body([](Val parameter, Val gradient, Val reached) {
        bool hasType = gradient.dtype() == parameter.dtype() || gradient.dtype() == computeType(parameter.dtype());
        if (!hasType || gradient.type().sizes() != parameter.type().sizes())
          fail(gradient, "the gradient {0} must have the type and sizes of {1}", gradient, parameter);
        if (reached.rank() != 0 || reached.dtype() != DType::Bool)
          fail(reached, "{0} must be a 0-d Bool tensor", reached);
        return Vals();
      });
}

} // namespace gradus
