#include "interpreter/cuda/DnnGraph.h"

#include <cmath>

namespace gradus::cuda {
namespace {

using Operand = DnnGraph::Tensor;

Dnn::DataType dnnType(DType dtype) {
  return dtype == DType::Float ? Dnn::Float : dtype == DType::Half ? Dnn::Half : Dnn::BFloat16;
}

void addConvolution(DnnGraph &graph, const Convolution &shape) {
  struct Names {
    Dnn::Kind kind;
    Dnn::Attribute alpha, beta, how, first, second, result;
  };
  constexpr Names ByDirection[] = {
      {Dnn::ForwardOperation, Dnn::ForwardAlpha, Dnn::ForwardBeta, Dnn::ForwardHow, Dnn::ForwardX, Dnn::ForwardW,
       Dnn::ForwardY},
      {Dnn::BackwardDataOperation, Dnn::DataAlpha, Dnn::DataBeta, Dnn::DataHow, Dnn::DataY, Dnn::DataW, Dnn::DataX},
      {Dnn::BackwardFilterOperation, Dnn::FilterAlpha, Dnn::FilterBeta, Dnn::FilterHow, Dnn::FilterX, Dnn::FilterY,
       Dnn::FilterW}};
  const Names &names = ByDirection[shape.direction];
  int accesses = 0;
  auto next = [&](const Ints &sizes, DType dtype) {
    return graph.access(accesses++, dnnType(dtype), sizes, channelsLast(sizes));
  };
  Operand first = next(shape.direction == Convolution::Input ? shape.y : shape.x, shape.dtype);
  Operand second = next(shape.direction == Convolution::Weight ? shape.y : shape.weight, shape.dtype);
  const Ints &sizes = shape.result();
  Operand sums = shape.biasType ? graph.intermediate(sizes, Dnn::Float, channelsLast(sizes)) : next(sizes, shape.dtype);

  int64_t spatialRank = shape.stride.size();
  Handle how = graph.make(Dnn::Convolution, {{Dnn::ConvolutionPrecision, Dnn::Float},
                                             {Dnn::ConvolutionMode, Dnn::ConvolutionModes, Dnn::CrossCorrelation},
                                             {Dnn::SpatialRank, spatialRank},
                                             {Dnn::PrePaddings, shape.padding},
                                             {Dnn::PostPaddings, shape.padding},
                                             {Dnn::Dilations, shape.dilation},
                                             {Dnn::FilterStrides, shape.stride}});
  graph.addOperation(names.kind, {{names.first, first.descriptor},
                                  {names.second, second.descriptor},
                                  {names.result, sums.descriptor},
                                  {names.how, how},
                                  {names.alpha, Dnn::Floats, ArrayRef(1.0F)},
                                  {names.beta, Dnn::Floats, ArrayRef(0.0F)}});
  if (!shape.biasType)
    return;
  Ints channels(sizes.size(), 1);
  channels[1] = sizes[1];
  Operand bias = next(channels, *shape.biasType);
  graph.apply(Dnn::Add, {sums, bias}, next(sizes, shape.dtype));
}

Ints transposed(Ints values) {
  std::swap(values[2], values[3]);
  return values;
}

/// cuDNN knows flash attention by its pattern, so the operations must stay just these, the product with 1 too.
class AttentionBuilder {
public:
  AttentionBuilder(DnnGraph &graph, const Attention &shape, size_t version)
      : graph(graph), shape(shape), type(dnnType(shape.dtype)), result(shape.query), rows(shape.query),
        never(version < 91000 ? std::numeric_limits<float>::lowest() : -INFINITY) {
    result[3] = shape.value[3];
    rows[3] = 1;
  }

  void addForward() {
    Operand query = next(shape.query), keyColumns = nextTransposed(shape.key), value = next(shape.value),
            output = next(result), logSumExp = nextRows();
    Operand scores = masked(graph.apply(Dnn::Mul, {graph.multiply(query, keyColumns), graph.scalar(shape.scale)}));
    Operand greatest = graph.reduce(Dnn::ReduceMax, scores);
    Operand exponentials = graph.apply(Dnn::Exp, graph.apply(Dnn::Sub, {scores, greatest}));
    Operand total = graph.reduce(Dnn::ReduceAdd, exponentials);
    graph.apply(Dnn::Add, {greatest, graph.apply(Dnn::Log, total)}, logSumExp);
    graph.multiply(graph.apply(Dnn::Div, {exponentials, total}, graph.intermediate(scores.sizes, type)), value, output);
  }

  /// The queries' gradient goes straight to its result. A float accumulator there would ask for the atomic additions
  /// that are cuDNN's default.
  void addGradient() {
    Operand query = next(shape.query), keyColumns = nextTransposed(shape.key),
            valueColumns = nextTransposed(shape.value), output = next(result), logSumExp = nextRows(),
            ofOutput = next(result), ofQuery = next(shape.query), ofKey = next(shape.key), ofValue = next(shape.value),
            scale = graph.scalar(shape.scale);
    Operand sums = graph.reduce(Dnn::ReduceAdd, graph.apply(Dnn::Mul, {ofOutput, output}));
    Operand mean = graph.apply(Dnn::Mul, {sums, graph.scalar(1)}, graph.scratch(rows));
    Operand scores = graph.apply(Dnn::Mul, {graph.multiply(query, keyColumns), scale});
    Operand weights = graph.apply(Dnn::Exp, masked(graph.apply(Dnn::Sub, {scores, logSumExp})));
    graph.multiply(byKeys(weights), ofOutput, ofValue);
    Operand centred = graph.apply(Dnn::Sub, {graph.multiply(ofOutput, valueColumns), mean});
    Operand ofScores = graph.apply(Dnn::Mul, {graph.apply(Dnn::Mul, {centred, weights}), scale});
    graph.multiply(byKeys(ofScores), query, ofKey);
    Operand key = graph.view(keyColumns, graph.intermediate(shape.key, Dnn::Float, headsInside(shape.key)));
    graph.multiply(ofScores, key, ofQuery);
  }

private:
  Operand next(const Ints &sizes) { return graph.access(accesses++, type, sizes, headsInside(sizes)); }
  Operand nextTransposed(const Ints &sizes) {
    return graph.access(accesses++, type, transposed(sizes), transposed(headsInside(sizes)));
  }
  Operand nextRows() { return graph.access(accesses++, Dnn::Float, rows, rowMajorStrides(rows)); }

  Operand masked(const Operand &scores) {
    if (!shape.isCausal)
      return scores;
    Operand isVisible = graph.apply(Dnn::AtLeast, {graph.indexAlong(scores, 2), graph.indexAlong(scores, 3)});
    return graph.apply(Dnn::Select, {scores, graph.scalar(never), isVisible});
  }

  Operand byKeys(const Operand &x) {
    return graph.view(x, graph.intermediate(transposed(x.sizes), type, transposed(rowMajorStrides(x.sizes))));
  }

  DnnGraph &graph;
  const Attention &shape;
  Dnn::DataType type;
  Ints result, rows;
  /// A masked score, as each release wants it.
  float never;
  int accesses = 0;
};

} // namespace

std::unique_ptr<LibraryCall> prepareCall(Device &device, const Convolution &convolution, bool allowsTf32) {
  constexpr size_t MaxWorkspaceBytes = size_t{1} << 30;
  // NVIDIA reports a broken TF32 kernel for three spatial axes in these releases.
  size_t version = device.dnn().version();
  bool hasSoundTf32 = convolution.stride.size() < 3 || version < 91002 || version >= 91600;
  return DnnGraph::build(device, (allowsTf32 && hasSoundTf32) || isLowPrecision(convolution.dtype), MaxWorkspaceBytes,
                         [&](DnnGraph &graph) { addConvolution(graph, convolution); });
}

std::unique_ptr<LibraryCall> prepareCall(Device &device, const Attention &attention, bool /*allowsTf32*/) {
  // NVIDIA's front end knows these releases to give wrong results.
  size_t version = device.dnn().version();
  if (version == 91000 || version == 91001 || (attention.isGradient && version <= 91500 && attention.key[2] % 128))
    return nullptr;
  // On this generation the front end gets a deterministic gradient only by overruling the heuristics.
  constexpr int Blackwell = 10;
  if (attention.isGradient && device.generation() == Blackwell)
    return nullptr;
  // The generic kernels would need more memory than any engine.
  return DnnGraph::build(device, /*allowsTensorCores=*/true, SIZE_MAX, [&](DnnGraph &graph) {
    AttentionBuilder builder(graph, attention, version);
    attention.isGradient ? builder.addGradient() : builder.addForward();
  });
}

} // namespace gradus::cuda
