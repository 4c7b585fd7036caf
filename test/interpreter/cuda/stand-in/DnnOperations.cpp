#include "test/interpreter/cuda/stand-in/Dnn.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <set>

namespace standin {
namespace {

struct Tensor {
  explicit Tensor(const Descriptor &described)
      : id(described.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)), dataType(described.number(CUDNN_ATTR_TENSOR_DATA_TYPE)),
        alignment(described.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
        isVirtual(described.number(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
        isByValue(described.number(CUDNN_ATTR_TENSOR_IS_BY_VALUE)),
        sizes(described[CUDNN_ATTR_TENSOR_DIMENSIONS].elements),
        strides(described[CUDNN_ATTR_TENSOR_STRIDES].elements) {
    int64_t last = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      count *= sizes[axis];
      last += (sizes[axis] - 1) * strides.at(axis);
    }
    require(count > 0 && last + 1 == count && sizes.size() >= 4, "the stand-in knows dense tensors of rank 4 or more");
  }

  /// Indices and truth values are virtual, and a float holds them.
  cudaDataType type() const {
    return dataType == CUDNN_DATA_HALF ? CUDA_R_16F : dataType == CUDNN_DATA_BFLOAT16 ? CUDA_R_16BF : CUDA_R_32F;
  }

  /// An axis of size 1 is broadcast.
  int64_t at(const Longs &index) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      offset += sizes[axis] == 1 ? 0 : index[axis] * strides[axis];
    return offset;
  }

  int64_t id, dataType, alignment;
  bool isVirtual, isByValue;
  Longs sizes, strides;
  int64_t count = 1;
};

/// The elements of a tensor, in the order of its memory.
using Values = std::vector<double>;

struct Operation {
  std::string name;
  std::vector<Tensor> operands;
  Tensor result;
  /// Adds to a result that starts as zeros.
  std::function<void(const std::vector<const Values *> &, Values &)> compute;
};

template <class Visit> void forEachIndex(const Longs &sizes, Visit visit) {
  Longs index(sizes.size());
  for (size_t axis = sizes.size(); axis > 0;) {
    visit(index);
    for (axis = sizes.size(); axis > 0 && ++index[axis - 1] == sizes[axis - 1]; --axis)
      index[axis - 1] = 0;
  }
}

/// `result` says which of `x`, `weight` and `y` follows from the other two. An operation's first three attributes are
/// its alpha, its beta and the convolution's descriptor.
Operation convolution(const Descriptor &operation, int result, std::array<cudnnBackendAttributeName_t, 3> names) {
  auto alpha = operation.attributes.begin()->first;
  auto after = [&](int distance) { return static_cast<cudnnBackendAttributeName_t>(alpha + distance); };
  const Descriptor &how = operation.part(after(2));
  require(std::bit_cast<float>(static_cast<int32_t>(operation.number(alpha))) == 1 && operation.number(after(1)) == 0 &&
              how.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
              how.number(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
          "the stand-in only correlates in float, with no blending");
  std::array all{Tensor(operation.part(names[0])), Tensor(operation.part(names[1])), Tensor(operation.part(names[2]))};
  const Tensor &x = all[0], &weight = all[1], &y = all[2];
  Longs stride = how[CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES].elements,
        dilation = how[CUDNN_ATTR_CONVOLUTION_DILATIONS].elements,
        padding = how[CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS].elements;
  int64_t spatial = how.number(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS), groups = x.sizes[1] / weight.sizes[1];
  bool fits = x.sizes[0] == y.sizes[0] && x.sizes[1] == groups * weight.sizes[1] && y.sizes[1] == weight.sizes[0] &&
              y.sizes[1] % groups == 0;
  for (const Tensor &tensor : all)
    require(tensor.sizes.size() == 2 + spatial && tensor.strides[1] == 1, "a convolution has its channels innermost");
  for (int64_t axis = 0; axis < spatial; ++axis) {
    int64_t room = x.sizes[2 + axis] + padding.at(axis) + how[CUDNN_ATTR_CONVOLUTION_POST_PADDINGS].elements.at(axis);
    fits &= y.sizes[2 + axis] == 1 + (room - (weight.sizes[2 + axis] - 1) * dilation.at(axis) - 1) / stride.at(axis);
  }
  require(fits, "the sizes of a convolution fit");

  int a = (result + 1) % 3, b = (result + 2) % 3;
  require(all[a].dataType == all[b].dataType && (all[result].isVirtual || all[result].dataType == all[a].dataType),
          "the types of a convolution agree");
  auto compute = [=](const std::vector<const Values *> &operands, Values &sums) {
    const auto &[x, weight, y] = all;
    Longs taps(weight.sizes.begin() + 2, weight.sizes.end());
    forEachIndex(y.sizes, [&](const Longs &place) {
      int64_t inY = y.at(place), firstChannel = place[1] / (y.sizes[1] / groups) * weight.sizes[1];
      forEachIndex(taps, [&](const Longs &tap) {
        std::array at{place[0] * x.strides[0] + firstChannel, place[1] * weight.strides[0], inY};
        for (int64_t axis = 0; axis < spatial; ++axis) {
          int64_t position = place[2 + axis] * stride[axis] + tap[axis] * dilation[axis] - padding[axis];
          if (position < 0 || position >= x.sizes[2 + axis])
            return;
          at[0] += position * x.strides[2 + axis];
          at[1] += tap[axis] * weight.strides[2 + axis];
        }
        for (int64_t channel = 0; channel < weight.sizes[1]; ++channel, ++at[0], ++at[1])
          sums[at[result]] += (*operands[0])[at[a]] * (*operands[1])[at[b]];
      });
    });
  };
  return {
      std::string("convolution to ") + std::array{"x", "weight", "y"}[result], {all[a], all[b]}, all[result], compute};
}

Operation pointwise(const Descriptor &operation) {
  struct Formula {
    const char *name;
    size_t operands;
    double (*apply)(const double *);
    cudnnDataType_t precision = CUDNN_DATA_FLOAT;
  };
  static const std::map<int64_t, Formula> Formulas = {
      {CUDNN_POINTWISE_ADD, {"add", 2, [](const double *x) { return x[0] + x[1]; }}},
      {CUDNN_POINTWISE_SUB, {"sub", 2, [](const double *x) { return x[0] - x[1]; }}},
      {CUDNN_POINTWISE_MUL, {"mul", 2, [](const double *x) { return x[0] * x[1]; }}},
      {CUDNN_POINTWISE_DIV, {"div", 2, [](const double *x) { return x[0] / x[1]; }}},
      {CUDNN_POINTWISE_EXP, {"exp", 1, [](const double *x) { return std::exp(x[0]); }}},
      {CUDNN_POINTWISE_LOG, {"log", 1, [](const double *x) { return std::log(x[0]); }}},
      {CUDNN_POINTWISE_CMP_GE, {"ge", 2, [](const double *x) { return x[0] >= x[1] ? 1.0 : 0; }, CUDNN_DATA_BOOLEAN}},
      {CUDNN_POINTWISE_BINARY_SELECT, {"select", 3, [](const double *x) { return x[2] != 0 ? x[0] : x[1]; }}},
      {CUDNN_POINTWISE_GEN_INDEX, {"index", 1, nullptr, CUDNN_DATA_INT32}}};
  const Descriptor &how = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  const Formula &formula = Formulas.at(how.number(CUDNN_ATTR_POINTWISE_MODE));
  int64_t axis = formula.apply ? 0 : how.number(CUDNN_ATTR_POINTWISE_AXIS);
  Tensor y(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
  std::vector<Tensor> inputs;
  for (auto name : {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                    CUDNN_ATTR_OPERATION_POINTWISE_TDESC})
    if (operation.attributes.contains(name))
      require(std::ranges::equal(inputs.emplace_back(operation.part(name)).sizes, y.sizes,
                                 [](int64_t size, int64_t whole) { return size == 1 || size == whole; }),
              "a pointwise operand is broadcast to the result");
  require(inputs.size() == formula.operands && how.number(CUDNN_ATTR_POINTWISE_MATH_PREC) == formula.precision,
          "a pointwise operation has the operands and the precision of its mode");
  return {formula.name, inputs, y, [=](const std::vector<const Values *> &operands, Values &result) {
            forEachIndex(y.sizes, [&](const Longs &index) {
              double x[3];
              for (size_t number = 0; number < inputs.size(); ++number)
                x[number] = (*operands[number])[inputs[number].at(index)];
              result[y.at(index)] = formula.apply ? formula.apply(x) : index.at(axis);
            });
          }};
}

double rounded(double value, cudaDataType type) {
  float narrow = 0;
  store(&narrow, 0, type, value);
  return load(&narrow, 0, type);
}

/// Tensor cores round virtual floats to the result's type.
Operation matmul(const Descriptor &operation) {
  Tensor a(operation.part(CUDNN_ATTR_OPERATION_MATMUL_ADESC)), b(operation.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC)),
      c(operation.part(CUDNN_ATTR_OPERATION_MATMUL_CDESC));
  require(operation.part(CUDNN_ATTR_OPERATION_MATMUL_DESC).number(CUDNN_ATTR_MATMUL_COMP_TYPE) == CUDNN_DATA_FLOAT &&
              a.sizes == Longs{c.sizes[0], c.sizes[1], c.sizes[2], b.sizes[2]} &&
              b.sizes == Longs{c.sizes[0], c.sizes[1], a.sizes[3], c.sizes[3]},
          "a product is in float, and its sizes fit");
  require(std::max(c.sizes[0], c.sizes[1]) <= UINT16_MAX, "the batch and the heads fit a grid");
  for (const Tensor &tensor : {a, b, c}) {
    int64_t features = tensor.sizes[tensor.strides[3] == 1 ? 3 : 2];
    require(tensor.isVirtual || (byteSize(tensor.type()) == 2 && std::min(tensor.strides[2], tensor.strides[3]) == 1 &&
                                 features % 8 == 0 && features <= 128),
            "a head has up to 128 contiguous features of 16 bits, in whole eights");
  }
  return {"matmul", {a, b}, c, [=](const std::vector<const Values *> &operands, Values &result) {
            Values left = *operands[0];
            for (double &element : left)
              element = rounded(element, c.type());
            forEachIndex(c.sizes, [&](const Longs &at) {
              int64_t row = a.at({at[0], at[1], at[2], 0}), column = b.at({at[0], at[1], 0, at[3]});
              double &sum = result[c.at(at)];
              for (int64_t term = 0; term < a.sizes[3]; ++term)
                sum += left[row + term * a.strides[3]] * (*operands[1])[column + term * b.strides[2]];
            });
          }};
}

Operation reduction(const Descriptor &operation) {
  const Descriptor &how = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC);
  Tensor x(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC)),
      y(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_YDESC));
  bool isSum = how.number(CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
  require((isSum || how.number(CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_MAX) &&
              how.number(CUDNN_ATTR_REDUCTION_COMP_TYPE) == CUDNN_DATA_FLOAT &&
              y.sizes == Longs{x.sizes[0], x.sizes[1], x.sizes[2], 1},
          "the stand-in knows the sums and maxima of rows, in float");
  return {isSum ? "sum" : "max", {x}, y, [=](const std::vector<const Values *> &operands, Values &result) {
            forEachIndex(x.sizes, [&](const Longs &index) {
              double term = (*operands[0])[x.at(index)], &total = result[y.at(index)];
              total = index[3] == 0 ? term : isSum ? total + term : std::max(total, term);
            });
          }};
}

Operation reshape(const Descriptor &operation) {
  Tensor x(operation.part(CUDNN_ATTR_OPERATION_RESHAPE_XDESC)), y(operation.part(CUDNN_ATTR_OPERATION_RESHAPE_YDESC));
  require(y.sizes == Longs{x.sizes[0], x.sizes[1], x.sizes[3], x.sizes[2]} &&
              y.strides == Longs{x.strides[0], x.strides[1], x.strides[3], x.strides[2]},
          "attention reshapes only to transpose");
  return {
      "transpose", {x}, y, [](const std::vector<const Values *> &operands, Values &result) { result = *operands[0]; }};
}

Operation describe(const Descriptor &operation) {
  switch (operation.kind) {
  case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
    return convolution(operation, 2,
                       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y});
  case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
    return convolution(operation, 0,
                       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY});
  case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
    return convolution(operation, 1,
                       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY});
  case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return pointwise(operation);
  case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return matmul(operation);
  case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return reduction(operation);
  default: return reshape(operation);
  }
}

std::vector<Operation> operationsOf(const Descriptor &graph) {
  std::vector<Operation> operations;
  std::set<int64_t> results;
  for (const auto &part : graph[CUDNN_ATTR_OPERATIONGRAPH_OPS].parts) {
    const Operation &operation = operations.emplace_back(describe(*part));
    for (const Tensor &operand : operation.operands)
      require(!operand.isVirtual || results.contains(operand.id), "a virtual tensor is computed before it is read");
    require(results.insert(operation.result.id).second, "each result has an id of its own");
  }
  return operations;
}

} // namespace

std::string recognize(const Descriptor &graph) {
  std::vector<Operation> operations = operationsOf(graph);
  std::string pattern;
  for (const Operation &operation : operations)
    pattern += (pattern.empty() ? "" : " ") + operation.name;
  std::map<std::string, std::string> names{{"convolution to y", "convolution to y"},
                                           {"convolution to y add", "convolution to y with bias"},
                                           {"convolution to x", "convolution to x"},
                                           {"convolution to x add", "convolution to x with bias"},
                                           {"convolution to weight", "convolution to weight"}};
  for (bool isCausal : {false, true}) {
    std::string mask = isCausal ? " index index ge select" : "", suffix = isCausal ? ", causal" : "";
    names["matmul mul" + mask + " max sub exp sum log add div matmul"] = "attention" + suffix;
    names["mul sum mul matmul mul sub" + mask +
          " exp transpose matmul matmul sub mul mul transpose matmul transpose matmul"] = "attention gradient" + suffix;
  }
  require(names.contains(pattern), "the operations form a documented pattern");
  return names[pattern];
}

std::function<void()> bindGraph(const Descriptor &graph, const std::map<int64_t, void *> &pointersById) {
  std::vector<Operation> operations = operationsOf(graph);
  std::map<int64_t, Values> scalars;
  std::set<int64_t> bound;
  auto bind = [&](const Tensor &tensor) {
    require(pointersById.contains(tensor.id) != tensor.isVirtual, "just the tensors that are not virtual have memory");
    if (tensor.isVirtual)
      return;
    bound.insert(tensor.id);
    if (tensor.isByValue)
      scalars[tensor.id] = {load(pointersById.at(tensor.id), 0, tensor.type())};
    else
      requireOnDevice(pointersById.at(tensor.id), tensor.count * byteSize(tensor.type()), tensor.alignment);
  };
  for (const Operation &operation : operations) {
    std::ranges::for_each(operation.operands, bind);
    bind(operation.result);
  }
  require(bound.size() == pointersById.size(), "a variant pack has only the graph's tensors");

  return [=] {
    std::map<int64_t, Values> known = scalars;
    for (const Operation &operation : operations) {
      std::vector<const Values *> operands;
      for (const Tensor &operand : operation.operands) {
        Values &values = known[operand.id];
        while (values.size() < operand.count)
          values.push_back(load(pointersById.at(operand.id), values.size(), operand.type()));
        operands.push_back(&values);
      }
      const Tensor &result = operation.result;
      Values &values = known[result.id] = Values(result.count);
      operation.compute(operands, values);
      for (int64_t offset = 0; offset < result.count; ++offset) {
        values[offset] = rounded(values[offset], result.type());
        if (!result.isVirtual)
          store(pointersById.at(result.id), offset, result.type(), values[offset]);
      }
    }
  };
}

} // namespace standin
