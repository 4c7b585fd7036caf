#include "interpreter/cuda/Prepare.h"

#include "ir/Operator.h"
#include "passes/Decompose.h"
#include "passes/Rewrite.h"
#include "passes/Simplify.h"
#include "passes/kernels/Fuse.h"
#include "passes/kernels/Legalize.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus::cuda {
namespace {

/// By direction.
constexpr StringRef Functions[] = {"gradus::convolution", "gradus::convolution_input", "gradus::convolution_weight"};

/// `operands` are in cuDNN's order. One spatial axis becomes two, of which the first has size 1.
Convolution describe(const Node &node, int64_t direction, ArrayRef<Value *> operands) {
  auto planar = [](ArrayRef<int64_t> values, size_t size, int64_t filler) {
    Ints result(values);
    result.insert(result.end() - 1, size - values.size(), filler);
    return result;
  };
  Ints first = planar(operands[0]->type.sizes(), 4, 1), second = planar(operands[1]->type.sizes(), 4, 1),
       result = planar(node.output()->type.sizes(), 4, 1);
  auto perAxis = [&](StringRef name, int64_t filler) {
    Ints values = node.intsAttribute(name);
    return planar(values, 2, node.output()->type.rank() == 3 ? filler : values[0]);
  };
  return {static_cast<Convolution::Direction>(direction),
          operands[0]->type.dtype(),
          direction == Convolution::Input ? result : first,
          direction == Convolution::Forward ? second
          : direction == Convolution::Input ? first
                                            : result,
          direction == Convolution::Forward ? result : second,
          perAxis("stride", 1),
          perAxis("padding", 0),
          perAxis("dilation", 1),
          node.intAttribute("groups")};
}

int64_t directionOf(const Node &node) { return llvm::find(Functions, node.kind()) - Functions; }

SmallVector<Value *, 2> operandsOf(const Node &function) {
  bool isSwapped = directionOf(function) == Convolution::Input;
  return {function.input(isSwapped), function.input(!isSwapped)};
}

/// Nothing for any other node, and for what is outside cuDNN's definition of a convolution.
std::optional<Convolution> asConvolution(const Node &node) {
  auto fits = [](const Value *value) {
    const Type &type = value->type;
    return type.isStatic() && type.rank() <= 4 && computeType(type.dtype()) == DType::Float &&
           product(type.sizes()) > 0 && product(type.sizes()) <= INT32_MAX;
  };
  if (directionOf(node) == std::size(Functions) || !llvm::all_of(node.inputs(), fits) || !fits(node.output()))
    return std::nullopt;
  Convolution shape = describe(node, directionOf(node), operandsOf(node));
  for (int axis : {0, 1}) {
    int64_t reach = (shape.weight[2 + axis] - 1) * shape.dilation[axis] + 1;
    int64_t room = shape.x[2 + axis] + 2 * shape.padding[axis] - reach;
    if (room < 0 || shape.padding[axis] >= reach || room / shape.stride[axis] + 1 != shape.y[2 + axis] ||
        std::max({reach, shape.stride[axis], shape.dilation[axis]}) > INT16_MAX)
      return std::nullopt;
  }
  return shape;
}

/// A 16-bit bias then stays in memory as it is, which is how cuBLASLt takes it.
///   expand(convert(%b : BFloat16, Float))   becomes   convert(expand(%b), Float)
std::optional<Val> widenAfterBroadcast(Val result) {
  if (result.primitive() != Primitive::Expand || !isCompilable(*result.value()->node()))
    return std::nullopt;
  Val operand = result.input(0), wide = operand.primitive() == Primitive::Reshape ? operand.input(0) : operand;
  if (wide.primitive() != Primitive::Convert || !isLowPrecision(wide.input(0).dtype()) || wide.dtype() != DType::Float)
    return std::nullopt;
  return widen(broadcastTo(reshape(wide.input(0), operand.sizes()), result.sizes()));
}

void setChannelsLast(Value &value) {
  Ints order = range(value.type.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  setStrides(value, denseStrides(value.type.sizes(), order));
}

/// Replaces each convolution by a node that the fuser keeps in a kernel of its own, inside the region, with no
/// epilogue: a `concat` in name only. Its operands are copies, so they are in memory with the strides set here.
class ConvolutionPlacer {
public:
  void place(Block &block) {
    ValueMap copies;
    for (Node &node : llvm::make_early_inc_range(block.nodes())) {
      for (Block *nested : node.blocks())
        place(*nested);
      if (directionOf(node) < std::size(Functions))
        replace(node, copies);
      else if (isCompilable(node))
        followOperands(node);
      else if (node.primitive() != Primitive::Constant)
        copies.clear(); // The region ends here, and what leaves it is row-major.
    }
  }

private:
  void replace(Node &function, ValueMap &copies) {
    Builder builder(*function.parent());
    builder.moveBefore(function);
    SmallVector<Value *, 2> operands = operandsOf(function);
    for (Value *&operand : operands) {
      Value *&copy = copies[operand];
      if (!copy) {
        copy = builder.call("gradus::copy", {builder[operand]}).value();
        setChannelsLast(*copy);
      }
      operand = copy;
    }
    Node &call = builder.insert(Primitive::Concat);
    call.setInputs(operands);
    call.attributes = function.attributes;
    call.setAttribute("convolution", Scalar(directionOf(function)));
    Value *narrow = call.addOutput(Type::tensor(operands[0]->type.dtype(), function.output()->type.sizes()));
    setChannelsLast(*narrow);
    Value *result = widen(builder[narrow]).value();
    // A weight's gradient goes on to the state, which is row-major.
    if (directionOf(function) != Convolution::Weight) {
      setChannelsLast(*result);
      ordered.insert(result);
    }
    function.output()->replaceAllUsesWith(result);
    function.erase();
  }

  /// What is computed from a convolution's result keeps its order in memory, so that no kernel has to transpose.
  void followOperands(Node &node) {
    const auto *found = llvm::find_if(node.inputs(), [&](const Value *input) { return ordered.contains(input); });
    if (found == node.inputs().end() || node.primitive() == Primitive::Expand ||
        node.primitive() == Primitive::Contract)
      return;
    ArrayRef<int64_t> from = (*found)->type.sizes(), to = node.output()->type.sizes();
    std::optional<Ints> strides = stridesOf(**found);
    if (node.primitive() == Primitive::Reshape)
      strides = Runs(from, *strides).leadingStrides(to);
    else if (node.primitive() == Primitive::Window)
      strides->push_back(0);
    else if (node.primitive() == Primitive::Permute)
      for (auto [position, axis] : llvm::enumerate(node.intsAttribute("order")))
        (*strides)[position] = stridesOf(**found)[axis];
    if (!strides || strides->size() != to.size())
      return;
    setStrides(*node.output(), denseStrides(to, orderOf(to, *strides)));
    ordered.insert(node.output());
  }

  llvm::DenseSet<const Value *> ordered;
};

} // namespace

void prepare(Graph &graph, const State &state, function_ref<bool(const Convolution &)> isSupported) {
  requireWritesInState(graph, state);
  rewrite(graph.body(), {[&](Builder &builder, Node &node) {
            std::optional<Convolution> convolution = asConvolution(node);
            return convolution && isSupported(*convolution) ? std::nullopt : expandFunction(builder, node);
          }});
  throwIf(simplify(graph));
  rewrite(graph.body(), {widenAfterBroadcast});
  legalize(graph);
  ConvolutionPlacer().place(graph.body());
  StateLayouts layouts;
  for (const Value *input : graph.body().inputs())
    if (state.contains(input->name))
      layouts[input->name] = Layout{rowMajorStrides(input->type.sizes())};
  throwIf(fuse(graph, layouts));
}

std::optional<Convolution> keptConvolution(const Node &node) {
  if (!node.attribute("convolution"))
    return std::nullopt;
  return describe(node, node.intAttribute("convolution"), node.inputs());
}

} // namespace gradus::cuda
