#include "passes/kernels/Winograd.h"

#include "test/interpreter/cpu/RelativeError.h"
#include "test/random/Job.h"

#include <gtest/gtest.h>

namespace gradus::test {
namespace {

struct Shape {
  Ints image; ///< With the batch and the channels.
  int64_t filters, taps, padding, groups = 1;
};

std::string textOf(const Shape &shape) {
  Ints weight{shape.filters, shape.image[1] / shape.groups};
  weight.resize(shape.image.size(), shape.taps);
  auto list = [](const Ints &sizes) { return gradus::format("{0}", llvm::make_range(sizes.begin(), sizes.end())); };
  return gradus::format(R"(
graph(%w.image : Float({0}), %w.filters : Float({1}), %w.bias : Float({2})):
  %one : int[] = prim::Constant[value=[1]]()
  %padding : int[] = prim::Constant[value=[{3}]]()
  %groups : int = prim::Constant[value={5}]()
  %y = aten::conv{4}d(%w.image, %w.filters, %w.bias, %one, %padding, %one, %groups)
  %wave = aten::sin(%y)
  %loss = aten::sum(%wave)
  return (%loss, %y))",
                        list(shape.image), list(weight), shape.filters, shape.padding, shape.image.size() - 2,
                        shape.groups);
}

TEST(Winograd, GivesTheDirectSumAndItsGradients) {
  const Shape shapes[] = {
      {{4, 32, 16, 16}, 32, 3, 1},    // Whole tiles.
      {{3, 27, 11, 14}, 53, 3, 1},    // Tails in tiles and lanes.
      {{4, 32, 14, 10}, 128, 3, 0},   // Several panels.
      {{2, 48, 12, 12}, 32, 3, 3},    // Padding that the gradient crops.
      {{100, 96, 2, 2}, 96, 3, 1},    // Four points.
      {{4, 72, 12, 12}, 96, 3, 1, 3}, // Groups.
      {{1, 32, 38, 47}, 32, 3, 1},    // An image in pieces.
      {{2, 32, 12, 12}, 32, 5, 2},    {{2, 40, 12, 13}, 32, 4, 1}, {{8, 128, 75}, 128, 3, 1},
  };
  for (auto [number, shape] : llvm::enumerate(shapes)) {
    Job job = Job::gradient(textOf(shape));
    std::unique_ptr<Graph> rewritten = job.graphs[0]->clone();
    throwIf(useWinograd(*rewritten, Target()));
    for (const Node &node : rewritten->body().nodes())
      EXPECT_FALSE(node.kind().starts_with("gradus::convolution")) << "shape " << number << " stays direct";

    Observations expected = Session(job, throwIf(createBackend("reference", {.threads = 1}))).play();
    for (StringRef tiles : {TileSets[0], TileSets[1 + number % 4]})
      for (const auto &[name, tensor] : Session(job, cpuBackend(tiles, 1 + number % 3)).play())
        if (tensor.rank() > 0)
          EXPECT_LT(errorOf(tensor, expected[name]), 5e-5) << name << " of shape " << number << " on " << tiles.str();
  }
}

TEST(Winograd, KeepsZerosForTheActivationAfterIt) {
  Job job = Job::gradient(R"(
graph(%w.image : Float(4, 32, 16, 6), %w.filters : Float(32, 32, 3, 3)):
  %margins : int[] = prim::Constant[value=[5, 7]]()
  %image = aten::constant_pad_nd(%w.image, %margins)
  %y = aten::conv2d(%image, %w.filters)
  %active = aten::relu(%y)
  %loss = aten::sum(%active)
  return (%loss, %y))");
  Observations expected = Session(job, throwIf(createBackend("reference", {.threads = 1}))).play();
  int64_t zeros = 0, spoiled = 0;
  for (const auto &[name, tensor] : Session(job, cpuBackend(TileSets[0], 2)).play())
    for (int64_t position = 0; position < tensor.numel(); ++position) {
      float wanted = expected[name].dataAs<float>()[position], actual = tensor.dataAs<float>()[position];
      zeros += wanted == 0;
      spoiled += wanted == 0 && actual != 0;
    }
  EXPECT_GE(zeros, 4 * 32 * 14 * 8);
  EXPECT_EQ(spoiled, 0);
}

} // namespace
} // namespace gradus::test
