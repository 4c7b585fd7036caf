// The yardstick. oneDNN chooses the layouts of weights and images, and no reordering is timed.
#include "bench/kernels/Harness.h"
#include "bench/kernels/Shapes.h"

#include <dnnl.hpp>

namespace gradus::bench {
namespace {

using dnnl::memory;
using dnnl::prop_kind;
using Tag = memory::format_tag;
using Primitives = std::vector<dnnl::primitive_desc>;

constexpr int Arguments[] = {
    DNNL_ARG_SRC,           DNNL_ARG_SRC_ITER,          DNNL_ARG_SRC_ITER_C,
    DNNL_ARG_DST,           DNNL_ARG_WEIGHTS,           DNNL_ARG_WEIGHTS_ITER,
    DNNL_ARG_BIAS,          DNNL_ARG_WORKSPACE,         DNNL_ARG_DIFF_SRC,
    DNNL_ARG_DIFF_SRC_ITER, DNNL_ARG_DIFF_SRC_ITER_C,   DNNL_ARG_DIFF_DST,
    DNNL_ARG_DIFF_WEIGHTS,  DNNL_ARG_DIFF_WEIGHTS_ITER, DNNL_ARG_DIFF_BIAS,
};

memory::dims dims(ArrayRef<int64_t> sizes) { return {sizes.begin(), sizes.end()}; }
memory::desc floats(ArrayRef<int64_t> sizes, Tag tag = Tag::any) { return {dims(sizes), memory::data_type::f32, tag}; }

/// One run of the primitives in order. Those that take an argument in the same layout share it.
std::function<void()> prepare(const dnnl::engine &engine, const Primitives &primitives) {
  std::unordered_map<int, memory> known;
  std::vector<std::pair<dnnl::primitive, std::unordered_map<int, memory>>> calls;
  for (const dnnl::primitive_desc &primitive : primitives) {
    auto &arguments = calls.emplace_back(dnnl::primitive(primitive), decltype(known){}).second;
    for (int argument : Arguments) {
      memory::desc layout = primitive.query_md(dnnl::query::exec_arg_md, argument);
      if (layout.is_zero())
        continue;
      memory &tensor = known[argument];
      if (!tensor || tensor.get_desc() != layout) {
        tensor = memory(layout, engine);
        fillRandomly({static_cast<float *>(tensor.get_data_handle()), layout.get_size() / sizeof(float)});
      }
      arguments[argument] = tensor;
    }
  }
  return [engine, calls, stream = dnnl::stream(engine)]() mutable {
    for (const auto &[primitive, arguments] : calls)
      primitive.execute(stream, arguments);
    stream.wait();
  };
}

void addPrimitives(const std::string &name, double flops, const std::function<Primitives(dnnl::engine)> &describe) {
  addRow(name + "/onednn", {.flops = flops}, [describe] {
    dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    return prepare(engine, describe(engine));
  });
}

Primitives describeProduct(const dnnl::engine &engine, const Product &p) {
  bool ofActivations = p.form == Product::WeightGradient;
  dnnl::matmul::desc product(floats({p.rows, p.depth}, ofActivations ? Tag::ba : Tag::ab),
                             floats({p.depth, p.columns}, ofActivations ? Tag::ab : Tag::any),
                             floats({p.rows, p.columns}, Tag::ab));
  return {dnnl::matmul::primitive_desc(product, engine)};
}

template <class Forward, class InputGradient, class WeightGradient>
Primitives describeConvolution(const dnnl::engine &engine, const Convolution &c, Convolution::Pass pass,
                               dnnl::algorithm algorithm) {
  Ints channels{c.outputs / c.groups, c.inputs / c.groups};
  if (c.groups > 1)
    channels.insert(channels.begin(), c.groups);
  memory::desc x = floats(c.spatial({c.batch, c.inputs}, c.side)), weight = floats(c.spatial(channels, c.kernel)),
               y = floats(c.spatial({c.batch, c.outputs}, c.resultSide()));
  memory::dims stride = dims(c.spatial({}, c.stride)), padding = dims(c.spatial({}, c.padding));
  typename Forward::primitive_desc forward(
      {prop_kind::forward_training, algorithm, x, weight, y, stride, padding, padding}, engine);
  if (pass == Convolution::Forward)
    return {forward};
  if (pass == Convolution::InputGradient)
    return {
        typename InputGradient::primitive_desc({algorithm, x, weight, y, stride, padding, padding}, engine, forward)};
  return {
      typename WeightGradient::primitive_desc({algorithm, x, weight, y, stride, padding, padding}, engine, forward)};
}

Primitives describeConvolution(const dnnl::engine &engine, const Convolution &c, Convolution::Pass pass) {
  using namespace dnnl;
  if (c.transposed)
    return describeConvolution<deconvolution_forward, deconvolution_backward_data, deconvolution_backward_weights>(
        engine, c, pass, algorithm::deconvolution_direct);
  return describeConvolution<convolution_forward, convolution_backward_data, convolution_backward_weights>(
      engine, c, pass, algorithm::convolution_auto);
}

/// `tensors` are those of the forward pass; the backward pass takes them twice, the second time for the gradients.
template <class Forward, class Backward, class... Tensors>
Primitives describeRecurrence(const dnnl::engine &engine, bool backward, const Tensors &...tensors) {
  constexpr auto Direction = dnnl::rnn_direction::unidirectional_left2right;
  typename Forward::primitive_desc forward(
      {backward ? prop_kind::forward_training : prop_kind::forward_inference, Direction, tensors...}, engine);
  if (!backward)
    return {forward};
  return {forward,
          typename Backward::primitive_desc({prop_kind::backward, Direction, tensors..., tensors...}, engine, forward)};
}

Primitives describeRecurrence(const dnnl::engine &engine, const Recurrence &r, bool backward) {
  // PyTorch's GRU is "linear before reset", which has a fourth bias.
  memory::desc sequence = floats({r.length, r.batch, r.width}, Tag::tnc),
               state = floats({1, 1, r.batch, r.width}, Tag::ldnc),
               weight = floats({1, 1, r.width, r.gates(), r.width}), bias = floats({1, 1, 4, r.width}, Tag::ldgo), none;
  if (r.isLstm)
    return describeRecurrence<dnnl::lstm_forward, dnnl::lstm_backward>(engine, backward, sequence, state, state, weight,
                                                                       weight, bias, sequence, none, none);
  return describeRecurrence<dnnl::lbr_gru_forward, dnnl::lbr_gru_backward>(engine, backward, sequence, state, weight,
                                                                           weight, bias, sequence, none);
}

/// This release has no primitive for attention, so it is the products and the softmax, with no scale and no mask.
Primitives describeAttention(const dnnl::engine &engine, const Attention &a, bool backward) {
  int64_t heads = a.batch * a.heads;
  auto product = [&](int64_t depth, int64_t columns, Tag left, Tag right) {
    return dnnl::matmul::primitive_desc({floats({heads, a.length, depth}, left), floats({heads, depth, columns}, right),
                                         floats({heads, a.length, columns}, Tag::abc)},
                                        engine);
  };
  memory::desc scores = floats({heads, a.length, a.length}, Tag::abc);
  dnnl::softmax_forward::primitive_desc softmax({prop_kind::forward_training, scores, 2}, engine);
  auto widening = product(a.size, a.length, Tag::abc, Tag::acb),
       narrowing = product(a.length, a.size, Tag::abc, Tag::abc);
  if (!backward)
    return {widening, softmax, narrowing};
  auto transposed = product(a.length, a.size, Tag::acb, Tag::abc);
  return {widening,   softmax,   narrowing,
          transposed, widening,  dnnl::softmax_backward::primitive_desc({scores, scores, 2}, engine, softmax),
          narrowing,  transposed};
}

} // namespace

void addOneDnnRows() {
  for (const Attention &a : Attentions)
    for (bool backward : {false, true})
      addPrimitives(a.row(backward), a.flops(backward),
                    [=](const auto &engine) { return describeAttention(engine, a, backward); });
  for (const Product &p : Products)
    addPrimitives(p.row(), p.flops(), [=](const auto &engine) { return describeProduct(engine, p); });
  for (const Convolution &c : Convolutions)
    for (Convolution::Pass pass : Convolution::Passes)
      addPrimitives(c.row(pass), c.flops(), [=](const auto &engine) { return describeConvolution(engine, c, pass); });
  for (const Recurrence &r : Recurrences)
    for (bool backward : {false, true})
      addPrimitives(r.row(backward), r.flops(backward),
                    [=](const auto &engine) { return describeRecurrence(engine, r, backward); });
}

} // namespace gradus::bench
