#pragma once

#include "ir/Tensor.h"

// The problems that both Gradus and oneDNN are timed on.

namespace gradus::bench {

/// [rows, depth] times [depth, columns].
struct Product {
  /// The three products of a linear layer: by a weight, by its transpose, and of two activations.
  enum Form : uint8_t { Forward, InputGradient, WeightGradient };

  const char *name;
  int64_t rows, depth, columns;
  Form form = Forward;

  std::string row() const { return std::string("product/") + name; }
  double flops() const { return 2.0 * rows * depth * columns; }
};

inline constexpr Product Products[] = {
    {"512", 512, 512, 512},
    {"1024", 1024, 1024, 1024},
    {"2048", 2048, 2048, 2048},
    {"odd", 1001, 1531, 777},
    {"few-rows", 16, 4096, 4096},
    {"shallow", 4096, 64, 1024},
    {"narrow", 4096, 1024, 10},
    {"input-gradient", 1024, 1024, 1024, Product::InputGradient},
    {"weight-gradient", 1024, 1024, 1024, Product::WeightGradient},
    {"deep-weight-gradient", 128, 16384, 128, Product::WeightGradient},
};

/// Every spatial axis is alike.
struct Convolution {
  enum Pass : uint8_t { Forward, InputGradient, WeightGradient };
  static constexpr Pass Passes[] = {Forward, InputGradient, WeightGradient};

  const char *name;
  int64_t batch, inputs, outputs, side, kernel, stride = 1, padding = 0, groups = 1, axes = 2;
  bool transposed = false;

  std::string row(Pass pass) const {
    constexpr const char *Names[] = {"/forward", "/input-gradient", "/weight-gradient"};
    return std::string("convolution/") + name + Names[pass];
  }
  int64_t resultSide() const {
    return transposed ? (side - 1) * stride - 2 * padding + kernel : (side + 2 * padding - kernel) / stride + 1;
  }
  /// `leading`, then `size` for each spatial axis.
  Ints spatial(Ints leading, int64_t size) const {
    leading.append(axes, size);
    return leading;
  }
  double flops() const {
    return 2.0 * product(spatial({batch, inputs, outputs / groups}, kernel * (transposed ? side : resultSide())));
  }
};

inline constexpr Convolution Convolutions[] = {
    // name, batch, inputs, outputs, side, kernel, stride, padding, groups, axes, transposed
    {"3x3", 16, 64, 64, 56, 3, 1, 1},
    {"3x3-small-image", 16, 256, 256, 7, 3, 1, 1},
    {"3x3-odd", 19, 27, 53, 29, 3, 1, 1},
    {"1x1", 16, 256, 64, 28, 1},
    {"strided", 16, 64, 128, 56, 3, 2, 1},
    {"grouped", 16, 128, 128, 28, 3, 1, 1, 8},
    {"depthwise", 16, 144, 144, 56, 3, 1, 1, 144},
    {"depthwise-small-image", 16, 384, 384, 14, 3, 1, 1, 384},
    {"depthwise-odd", 9, 240, 240, 19, 3, 1, 1, 240},
    {"depthwise-strided", 16, 96, 96, 56, 3, 2, 1, 96},
    {"transposed", 16, 128, 64, 16, 4, 2, 1, 1, 2, true},
    {"1-d", 16, 128, 128, 1024, 5, 1, 2, 1, 1},
    {"three-channels", 16, 3, 64, 112, 7, 2, 3},
    {"one-channel", 64, 1, 6, 28, 5, 1, 2},
};

/// One layer, whose input and state are equally wide.
struct Recurrence {
  const char *name;
  bool isLstm;
  int64_t length, batch, width;

  std::string row(bool backward) const { return std::string("recurrent/") + name + (backward ? "/both" : "/forward"); }
  int64_t gates() const { return isLstm ? 4 : 3; }
  double flops(bool backward) const { return 4.0 * length * batch * gates() * width * width * (backward ? 3 : 1); }
};

inline constexpr Recurrence Recurrences[] = {
    {"lstm-128", true, 32, 32, 128}, {"lstm-512", true, 50, 64, 512}, {"lstm-odd", true, 75, 21, 150},
    {"gru-128", false, 32, 32, 128}, {"gru-512", false, 50, 64, 512},
};

struct Attention {
  const char *name;
  int64_t batch, heads, length, size;
  bool causal;

  std::string row(bool backward) const { return std::string("attention/") + name + (backward ? "/both" : "/forward"); }
  /// As if unmasked, and with nothing computed twice.
  double flops(bool backward) const { return 4.0 * batch * heads * length * length * size * (backward ? 3 : 1); }
};

inline constexpr Attention Attentions[] = {
    {"64-causal", 12, 4, 64, 32, true},
    {"197", 8, 6, 197, 64, false},
    {"512", 2, 8, 512, 64, false},
    {"2048-causal", 1, 4, 2048, 64, true},
};

} // namespace gradus::bench
