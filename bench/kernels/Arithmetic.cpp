// The rows that arithmetic bounds.
#include "bench/kernels/Harness.h"
#include "bench/kernels/Shapes.h"

namespace gradus::bench {
namespace {

void drawProduct(Sketch &s, const Product &p) {
  Val left = p.form == Product::WeightGradient ? transpose(s.feed({p.depth, p.rows}), 0, 1) : s.feed({p.rows, p.depth});
  Val right = p.form == Product::Forward         ? transpose(s.weight({p.columns, p.depth}), 0, 1)
              : p.form == Product::InputGradient ? s.weight({p.depth, p.columns})
                                                 : s.feed({p.depth, p.columns});
  s.give(s.call("aten::mm", {left, right}));
}

void drawConvolution(Sketch &s, const Convolution &c, Convolution::Pass pass) {
  // Images lie as they would inside a network: channels last, unless those are too few to fill a vector.
  constexpr int64_t FewChannels = 8;
  bool isPlanar = std::max(c.inputs, c.outputs) < FewChannels;
  Ints stored = c.spatial({c.batch}, c.side);
  stored.insert(isPlanar ? stored.begin() + 1 : stored.end(), c.inputs);
  Ints channels = c.transposed ? Ints{c.inputs, c.outputs / c.groups} : Ints{c.outputs, c.inputs / c.groups};
  Val x = s.feed(stored), weight = s.weight(c.spatial(channels, c.kernel));
  Val y = s.call("aten::convolution",
                 {isPlanar ? x : channelsFirst(x), weight, Arg(), c.spatial({}, c.stride), c.spatial({}, c.padding),
                  c.spatial({}, 1), c.transposed, c.spatial({}, 0), c.groups});
  y = isPlanar ? y : channelsLast(y);
  s.give(pass == Convolution::Forward ? y : s.gradients(y, {pass == Convolution::InputGradient ? x : weight})[0]);
}

void giveWithGradients(Sketch &s, Val y, const Vals &inputs) {
  for (Val gradient : s.gradients(y, inputs))
    s.give(gradient);
  s.give(y);
}

void drawRecurrence(Sketch &s, const Recurrence &r, bool backward) {
  int64_t rows = r.gates() * r.width;
  Val x = s.feed({r.length, r.batch, r.width}), hidden = s.feed({1, r.batch, r.width});
  Vals weights{s.weight({rows, r.width}), s.weight({rows, r.width}), s.weight({rows}), s.weight({rows})};
  Arg initial = r.isLstm ? Arg(Vals{hidden, s.feed({1, r.batch, r.width})}) : Arg(hidden);
  Val y = s.apply(r.isLstm ? "aten::lstm" : "aten::gru", {x, initial, weights, true, 1, 0.0, backward, false, false})
              .vals()[0];
  if (!backward)
    return s.give(y);
  weights.push_back(x);
  giveWithGradients(s, y, weights);
}

void drawAttention(Sketch &s, const Attention &a, bool backward) {
  Ints sizes{a.batch, a.heads, a.length, a.size};
  Val query = s.feed(sizes), key = s.feed(sizes), value = s.feed(sizes);
  Val y = s.call("aten::scaled_dot_product_attention", {query, key, value, Arg(), 0.0, a.causal});
  if (!backward)
    return s.give(y);
  giveWithGradients(s, y, {query, key, value});
}

} // namespace

void addArithmeticRows() {
  for (const Product &p : Products)
    addGraph(p.row(), {.flops = p.flops()}, [=](Sketch &s) { drawProduct(s, p); });
  for (const Convolution &c : Convolutions)
    for (Convolution::Pass pass : Convolution::Passes)
      addGraph(c.row(pass), {.flops = c.flops()}, [=](Sketch &s) { drawConvolution(s, c, pass); });
  for (const Recurrence &r : Recurrences)
    for (bool backward : {false, true})
      addGraph(r.row(backward), {.flops = r.flops(backward)}, [=](Sketch &s) { drawRecurrence(s, r, backward); });
  for (const Attention &a : Attentions)
    for (bool backward : {false, true})
      addGraph(a.row(backward), {.flops = a.flops(backward)}, [=](Sketch &s) { drawAttention(s, a, backward); });
}

} // namespace gradus::bench
