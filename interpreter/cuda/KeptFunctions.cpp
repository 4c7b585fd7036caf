#include "interpreter/cuda/KeptFunctions.h"

#include "ir/ops/nn/FunctionKinds.h"

#include <cmath>

namespace gradus::cuda {
namespace {

bool fits(const Value *value) {
  const Type &type = value->type;
  return type.isStatic() && computeType(type.dtype()) == DType::Float && product(type.sizes()) > 0 &&
         product(type.sizes()) <= INT32_MAX;
}

/// One spatial axis becomes two, of which the first has size 1.
Convolution describeConvolution(const Node &node) {
  int64_t spatial = node.output()->type.rank() - 2;
  auto planar = [&](ArrayRef<int64_t> values, int64_t filler) {
    Ints result(values);
    result.insert(result.end() - 1, spatial == 1, filler);
    return result;
  };
  auto perAxis = [&](StringRef name, int64_t filler) {
    Ints values = node.intsAttribute(name);
    values.resize(spatial, values[0]);
    return planar(values, filler);
  };
  Convolution::Direction direction = isWeightGradient(node)  ? Convolution::Weight
                                     : isInputGradient(node) ? Convolution::Input
                                                             : Convolution::Forward;
  Ints first = planar(node.input(0)->type.sizes(), 1), second = planar(node.input(1)->type.sizes(), 1),
       result = planar(node.output()->type.sizes(), 1);
  return {.direction = direction,
          .dtype = node.input(0)->type.dtype(),
          .x = direction == Convolution::Input ? result : first,
          .weight = direction == Convolution::Weight ? result : second,
          .y = direction == Convolution::Forward ? result
               : direction == Convolution::Input ? first
                                                 : second,
          .stride = perAxis("stride", 1),
          .padding = perAxis("padding", 0),
          .dilation = perAxis("dilation", 1)};
}

bool isWithinDefinition(const Convolution &shape) {
  return llvm::all_of(range(shape.stride.size()), [&](int64_t axis) {
    int64_t reach = (shape.weight[2 + axis] - 1) * shape.dilation[axis] + 1;
    int64_t room = shape.x[2 + axis] + 2 * shape.padding[axis] - reach;
    return room >= 0 && shape.padding[axis] < reach && room / shape.stride[axis] + 1 == shape.y[2 + axis] &&
           std::max({reach, shape.stride[axis], shape.dilation[axis]}) <= INT16_MAX;
  });
}

bool isOnlyRounded(const Value &value, DType dtype) {
  return llvm::all_of(value.uses(), [&](Use use) {
    return use.user->primitive() == Primitive::Convert && use.user->output()->type.dtype() == dtype;
  });
}

/// What the only use of `sums` adds to it, if that differs by channel at most.
Value *biasOf(const Value &sums) {
  if (sums.uses().size() != 1 || sums.uses()[0].user->primitive() != Primitive::Add)
    return nullptr;
  auto [sum, index] = sums.uses()[0];
  Value *bias = sum->input(1 - index);
  if (bias->primitive() == Primitive::Convert && isLowPrecision(bias->node()->input(0)->type.dtype()))
    bias = bias->node()->input(0);
  if (bias->primitive() == Primitive::Expand)
    bias = bias->node()->input(0);
  bool isByChannel = bias->type.isStatic() && product(bias->type.sizes()) == bias->type.sizes()[1];
  return isByChannel && sum->parent() == sums.block() && sum->output()->type.isStatic() ? bias : nullptr;
}

std::optional<KeptFunction> asConvolution(Node &node) {
  Convolution shape = describeConvolution(node);
  KeptFunction kept{.last = &node};
  if (isLowPrecision(shape.dtype)) {
    kept.bias = shape.direction == Convolution::Weight ? nullptr : biasOf(*node.output());
    if (kept.bias) {
      kept.last = node.output()->uses()[0].user;
      shape.biasType = kept.bias->type.dtype();
    }
    if (!isOnlyRounded(*kept.last->output(), shape.dtype))
      return std::nullopt;
  }
  kept.work = shape;
  return isWithinDefinition(shape) ? std::optional(kept) : std::nullopt;
}

std::optional<KeptFunction> asAttention(Node &node) {
  constexpr int64_t FeatureStep = 8, MaxFeatures = 128;
  // Batches and heads are axes of the engines' grids. More of them fail only at the launch.
  constexpr int64_t MaxGridAxis = 65535;
  Attention shape{.isGradient = isAttentionGradient(node),
                  .dtype = node.input(0)->type.dtype(),
                  .query = Ints(node.input(0)->type.sizes()),
                  .key = Ints(node.input(1)->type.sizes()),
                  .value = Ints(node.input(2)->type.sizes()),
                  .scale = static_cast<float>(node.attribute("scale")->scalar()->toDouble()),
                  .isCausal = node.attribute("causal")->scalar()->toBool()};
  bool hasUsualSizes = llvm::all_of(std::array{shape.query, shape.value}, [](const Ints &sizes) {
    return std::max(sizes[0], sizes[1]) <= MaxGridAxis && sizes[2] > 1 && sizes[3] % FeatureStep == 0 &&
           sizes[3] <= MaxFeatures;
  });
  // The engines may scale a row's greatest score after they have found it.
  if (!isLowPrecision(shape.dtype) || !hasUsualSizes || !std::isnormal(shape.scale) || shape.scale < 0)
    return std::nullopt;
  return KeptFunction{shape, &node};
}

} // namespace

bool isKeepable(const Node &node) { return isConvolution(node) || isAttention(node); }

std::optional<KeptFunction> asKeptFunction(Node &node) {
  if (!isKeepable(node) || !llvm::all_of(node.inputs(), fits) || !llvm::all_of(node.outputs(), fits))
    return std::nullopt;
  return isAttention(node) ? asAttention(node) : asConvolution(node);
}

} // namespace gradus::cuda
