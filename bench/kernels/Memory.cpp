// The rows that memory bounds.
#include "bench/kernels/Harness.h"

#include "llvm/Support/Parallel.h"

#include <cstring>

namespace gradus::bench {
namespace {

// 64 MB a tensor, which is more than most caches hold.
constexpr int64_t Rows = 16384, Width = 1024;
constexpr int64_t Matrix[] = {Rows, Width};
constexpr int64_t Image[] = {64, 64, 64, 64};
constexpr int64_t TableRows = 1 << 19, TableWidth = 64, Lookups = Rows * Width / TableWidth;

/// Reading or writing that many tensors.
Work moving(double tensors) { return {.bytes = tensors * Rows * Width * sizeof(float)}; }

std::function<void()> prepareCopy() {
  Tensor from = Tensor::full(DType::Float, Matrix, 1), to(DType::Float, Matrix);
  return [from, to] {
    int64_t parts = llvm::parallel::strategy.compute_thread_count(), size = from.byteCount();
    llvm::parallelFor(0, parts, [&](int64_t part) {
      int64_t begin = size * part / parts, end = size * (part + 1) / parts;
      std::memcpy(to.data() + begin, from.data() + begin, end - begin);
    });
  };
}

/// A function of one tensor, and its gradient, with the tensors' worth that each cannot help moving.
void addLayer(const std::string &name, ArrayRef<int64_t> sizes, double forward, double gradient,
              Val (*layer)(Sketch &, Val)) {
  addGraph("memory/" + name + "/forward", moving(forward), [=](Sketch &s) { s.give(layer(s, s.feed(sizes))); });
  addGraph("memory/" + name + "/gradient", moving(gradient), [=](Sketch &s) {
    Val x = s.feed(sizes);
    s.give(s.gradients(layer(s, x), {x})[0]);
  });
}

Val pool(Sketch &s, StringRef name, Val x, int64_t size, int64_t padding) {
  return channelsLast(s.call(name, {channelsFirst(x), Ints{size, size}, Ints{2, 2}, Ints{padding, padding}}));
}

void addLayers() {
  addLayer("gelu", Matrix, 2, 3, [](Sketch &s, Val x) { return s.call("aten::gelu", {x + s.weight({Width})}); });
  addLayer("softmax", Matrix, 2, 3, [](Sketch &s, Val x) { return s.call("aten::softmax", {x, 1}); });
  addLayer("log-softmax", Matrix, 2, 3, [](Sketch &s, Val x) { return s.call("aten::log_softmax", {x, 1}); });
  addLayer("layer-norm", Matrix, 2, 3, [](Sketch &s, Val x) {
    return s.call("aten::layer_norm", {x, Ints{Width}, s.weight({Width}), s.weight({Width})});
  });
  addLayer("rms-norm", Matrix, 2, 3,
           [](Sketch &s, Val x) { return s.call("aten::rms_norm", {x, Ints{Width}, s.weight({Width})}); });
  // The statistics of the whole batch take a pass of their own, and so do the gradient's two sums.
  addLayer("batch-norm", Image, 3, 6, [](Sketch &s, Val x) {
    Val scale = s.weight({x.extent(-1)}), shift = s.weight({x.extent(-1)});
    return channelsLast(
        s.call("aten::batch_norm", {channelsFirst(x), scale, shift, Arg(), Arg(), true, 0.1, 1e-5, false}));
  });
  addLayer("max-pool-2", Image, 1.25, 2.25, [](Sketch &s, Val x) { return pool(s, "aten::max_pool2d", x, 2, 0); });
  addLayer("max-pool-3", Image, 1.25, 2.25, [](Sketch &s, Val x) { return pool(s, "aten::max_pool2d", x, 3, 1); });
  addLayer("average-pool", Image, 1.25, 1.25, [](Sketch &s, Val x) { return pool(s, "aten::avg_pool2d", x, 2, 0); });
}

void addUpdates() {
  addGraph("memory/update/momentum", moving(5), [](Sketch &s) {
    Val weight = s.weight(Matrix), velocity = s.weight(Matrix), next = 0.9 * velocity + s.feed(Matrix);
    Val moved = weight - 1e-3 * next;
    s.write(velocity, next);
    s.write(weight, moved);
  });
  addGraph("memory/update/adam", moving(7), [](Sketch &s) {
    Val weight = s.weight(Matrix), first = s.weight(Matrix), second = s.weight(Matrix), gradient = s.feed(Matrix);
    // `abs`, since the random state may start below 0.
    Val mean = 0.9 * first + 0.1 * gradient, square = 0.999 * abs(second) + 0.001 * gradient * gradient;
    Val moved = weight - 1e-3 * mean / (sqrt(square) + 1e-8);
    s.write(first, mean);
    s.write(second, square);
    s.write(weight, moved);
  });
  addGraph("memory/update/rows", moving(3), [](Sketch &s) {
    Val table = s.weight({TableRows, TableWidth}), rows = s.indices({Lookups, 1}, TableRows);
    Val change = -1e-3 * s.feed({Lookups, TableWidth});
    s.write(table, scatter(table, broadcastTo(rows, change.sizes()), change, 0, Combine::Add));
  });
}

} // namespace

void addMemoryRows() {
  addRow("memory/memcpy", moving(2), prepareCopy);
  addGraph("memory/chain", moving(4), [](Sketch &s) {
    Val a = s.feed(Matrix), b = s.feed(Matrix), c = s.feed(Matrix);
    s.give(max(a * b + c, 0) * 0.5 - a);
  });
  addGraph("memory/transpose", moving(2), [](Sketch &s) { s.give(transpose(s.feed(Matrix), 0, 1)); });
  addGraph("memory/sum-of-each-row", moving(1), [](Sketch &s) { s.give(sum(s.feed(Matrix), {1})); });
  addGraph("memory/sum-of-each-column", moving(1), [](Sketch &s) { s.give(sum(s.feed(Matrix), {0})); });
  addGraph("memory/gather/rows", moving(2), [](Sketch &s) {
    s.give(s.call("aten::embedding", {s.weight({TableRows, TableWidth}), s.indices({Lookups}, TableRows)}));
  });
  addGraph("memory/gather/elements", moving(4), [](Sketch &s) {
    Val x = s.feed(Matrix);
    s.give(s.call("aten::gather", {x, 1, s.indices(Matrix, Width)}));
  });
  addLayers();
  addUpdates();
}

} // namespace gradus::bench
