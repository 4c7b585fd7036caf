#include "bench/kernels/Harness.h"

#include "interpreter/Backend.h"
#include "passes/Autodiff.h"

#include <benchmark/benchmark.h>

#include <random>

namespace gradus::bench {
namespace {

Tensor randomTensor(ArrayRef<int64_t> sizes) {
  Tensor tensor(DType::Float, sizes);
  fillRandomly({tensor.dataAs<float>(), static_cast<size_t>(tensor.numel())});
  return tensor;
}

void measure(benchmark::State &state, Work work, const Setup &setup) {
  // The library calls a row again for each count of iterations that it tries, and for each repetition.
  static const Setup *current = nullptr;
  static std::function<void()> run;
  if (current != &setup) {
    current = nullptr;
    run = nullptr;
    run = setup();
    run(); // The first run touches the pages.
    current = &setup;
  }
  for ([[maybe_unused]] auto iteration : state)
    run();
  state.counters[work.flops ? "FLOP" : "bytes"] = {work.flops ? work.flops : work.bytes,
                                                   benchmark::Counter::kIsIterationInvariantRate};
}

} // namespace

void fillRandomly(llvm::MutableArrayRef<float> values) {
  std::minstd_rand bits(values.size());
  // The standard distributions would take far longer than the rows themselves.
  for (float &value : values)
    value = 0.2F / static_cast<float>(std::minstd_rand::max()) * bits() - 0.1F;
}

void addRow(const std::string &name, Work work, Setup setup) {
  auto row = [work, setup = std::move(setup)](benchmark::State &state) {
    try {
      if (Error failure = guarded([&] { measure(state, work, setup); }))
        state.SkipWithError(llvm::toString(std::move(failure)).c_str());
    } catch (const std::exception &failure) {
      state.SkipWithError(failure.what());
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), row)->UseRealTime()->Unit(benchmark::kMillisecond);
}

void addGraph(const std::string &name, Work work, const std::function<void(Sketch &)> &draw) {
  addRow(name + "/gradus", work, [draw] {
    Sketch sketch;
    draw(sketch);
    return std::move(sketch).compile();
  });
}

Val channelsLast(Val image) { return moveAxis(image, 1, -1); }
Val channelsFirst(Val image) { return moveAxis(image, -1, 1); }

Val Sketch::input(Tensor tensor, bool inState) {
  std::string name = gradus::format("input{0}", graph->body().inputs().size());
  Value *value = graph->body().addInput(Type::of(tensor), name);
  if (inState)
    weights.emplace_back(name, std::move(tensor));
  else
    feeds.push_back(std::move(tensor));
  return builder[value];
}

Val Sketch::feed(ArrayRef<int64_t> sizes) { return input(randomTensor(sizes), false); }
Val Sketch::weight(ArrayRef<int64_t> sizes) { return input(randomTensor(sizes), true); }

Val Sketch::indices(ArrayRef<int64_t> sizes, int64_t limit) {
  Tensor tensor(DType::Long, sizes);
  std::mt19937_64 bits(limit);
  std::generate_n(tensor.dataAs<int64_t>(), tensor.numel(), [&] { return bits() % limit; });
  return input(std::move(tensor), false);
}

Vals Sketch::gradients(Val y, const Vals &inputs) {
  Block &body = graph->body();
  body.terminator().addInput(reduceAll(y * feed(y.extents()), Combine::Add).value());
  std::vector<std::string> names;
  for (Val input : inputs)
    names.push_back(input.value()->name);
  throwIf(autodiff(*graph, names));

  // Without the loss, only what the gradients need of the forward pass is left.
  builder.cursor.block = &graph->body();
  graph->body().terminator().removeInput(0);
  Vals found(inputs.size());
  for (const Node &node : graph->body().nodes())
    if (node.kind() == GradientMarker)
      found[llvm::find(names, node.input(0)->name) - names.begin()] = builder[node.input(1)];
  return found;
}

void Sketch::give(Val result) { graph->body().terminator().addInput(result.value()); }
void Sketch::write(Val weight, Val value) { builder.apply("gradus::write", {weight, value}); }

std::function<void()> Sketch::compile() && {
  struct Compiled {
    std::unique_ptr<Backend> backend;
    std::unique_ptr<State> state;
    std::unique_ptr<Program> program;
  };
  auto compiled = std::make_shared<Compiled>();
  compiled->backend = throwIf(createBackend("cpu", {.flushSubnormals = true}));
  compiled->state = compiled->backend->createState();
  for (auto &[name, tensor] : weights)
    compiled->state->set(name, std::move(tensor));
  compiled->program = throwIf(compiled->backend->compile(std::move(graph), *compiled->state));
  return [compiled, feeds = std::move(feeds)] { throwIf(compiled->program->run(feeds).takeError()); };
}

} // namespace gradus::bench
