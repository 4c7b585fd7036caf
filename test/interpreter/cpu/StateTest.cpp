#include "interpreter/cpu/CpuState.h"
#include "interpreter/cpu/Team.h"
#include "test/random/Job.h"
#include "test/random/Writer.h"
#include "train/files/TensorFile.h"

#include "llvm/Support/FileUtilities.h"

#include <gtest/gtest.h>
#include <numeric>

namespace gradus::test {
namespace {

TEST(CpuState, GivesBackWhatWasSetInEveryLayout) {
  int blocked = 0, reordered = 0;
  for (DType dtype : {DType::Float, DType::BFloat16, DType::Double})
    for (const Ints &sizes : {Ints{64, 10}, Ints{7, 33}, Ints{32, 3, 3, 3}, Ints{5, 4, 1, 2}, Ints{20, 512}}) {
      Writer w(0, 1 << 20);
      Var weight = w.weight(dtype, sizes);
      Var y = sizes.size() == 4 ? w.call("conv2d", {w.input("x", dtype, {2, sizes[1], 6, 6}), weight})
              : sizes[1] == 512 ? w.call("mul", {w.input("x", dtype, sizes), weight})
                                : w.call("linear", {w.input("x", dtype, {9, sizes[1]}), weight});
      Job job = Job::forward(w.text({y}));
      std::unique_ptr<Backend> backend = cpuBackend("avx2", 1);
      CpuState state;
      Type type = Type::tensor(dtype, sizes);
      Tensor given = randomInput("w0", type), other = randomInput("w0", type, 1);
      state.set("w0", given);
      std::unique_ptr<Program> program = throwIf(backend->compile(job.graphs[0]->clone(), state));
      EXPECT_TRUE(state.get("w0") == given) << toString(sizes);
      state.set("w0", other);
      EXPECT_TRUE(state.get("w0") == other) << toString(sizes);
      EXPECT_TRUE(given == randomInput("w0", type)) << "the state wrote through the caller's tensor";
      Layout layout = *state.layouts().lookup("w0");
      blocked += layout.block != 0;
      reordered += !layout.block && !layout.isRowMajor(sizes);
    }
  EXPECT_GT(blocked, 0);
  EXPECT_GT(reordered, 0);
}

TEST(CpuState, PutsEachElementOfLargeAndSmallTensorsWhereItsLayoutSays) {
  constexpr int64_t Block = 16;
  const std::pair<int64_t, int64_t> shapes[] = {{1104, 1001}, {800, 999}, {784, 1000}, {48, 5}, {16, 1}};
  for (unsigned threads : {1, 3}) {
    CpuState state;
    StateLayouts layouts;
    llvm::StringMap<Tensor> given;
    for (auto [rows, columns] : shapes) {
      Tensor counting(DType::Int, {rows, columns}), lastOnly = Tensor::full(DType::Int, {rows, columns}, 0);
      std::iota(counting.dataAs<int32_t>(), counting.dataAs<int32_t>() + counting.numel(), 0);
      lastOnly.set(lastOnly.numel() - 1, 1 << 24);
      Layout blocked{{1, Block}, 0, Block, Block * columns}, padded{{1, rows + 3}};
      for (const auto &[tensor, layout] : {std::pair(counting, blocked), {counting, padded}, {lastOnly, blocked}}) {
        std::string name = std::to_string(given.size());
        state.set(name, given[name] = tensor);
        layouts[name] = layout;
      }
    }
    Team team(threads);
    state.place(layouts, team);
    for (const auto &[name, tensor] : given) {
      Layout layout = *layouts[name];
      const int32_t *stored = state.storage(name).dataAs<int32_t>(), *expected = tensor.dataAs<int32_t>();
      int64_t misplaced = 0;
      for (int64_t row = 0, columns = tensor.sizes()[1]; row < tensor.sizes()[0]; ++row) {
        const int32_t *first = stored + (layout.block ? row / Block * layout.blockStride + row % Block : row);
        for (int64_t column = 0, stride = layout.strides[1]; column < columns; ++column)
          misplaced += first[column * stride] != *expected++;
      }
      EXPECT_EQ(misplaced, 0) << toString(tensor.sizes());
      EXPECT_TRUE(state.get(name) == tensor) << toString(tensor.sizes());
    }
  }
}

TEST(CpuState, MovesAMappedFileInSlicesAndLeavesItReadable) {
  constexpr int64_t Rows = 1616, Columns = 2003, Block = 16;
  Tensor counting(DType::Int, {Rows, Columns});
  std::iota(counting.dataAs<int32_t>(), counting.dataAs<int32_t>() + counting.numel(), 0);
  llvm::SmallString<128> path;
  ASSERT_FALSE(llvm::sys::fs::createTemporaryFile("gradus-weights", "", path));
  llvm::FileRemover remover(path);
  throwIf(writeTensorFile(path, {{{"w", counting}}}));
  Tensor mapped = throwIf(readTensorFile(path)).tensors.at("w");
  ASSERT_TRUE(mapped.isMapped());
  for (unsigned threads : {1, 3})
    for (const Layout &layout : {Layout{{Columns, 1}}, {{1, Block}, 0, Block, Block * Columns}, {{1, Rows + 3}}}) {
      CpuState state;
      state.set("w", mapped);
      Team team(threads);
      state.place({{"w", layout}}, team);
      EXPECT_TRUE(state.get("w") == counting) << toString(layout.strides);
    }
  EXPECT_TRUE(mapped == counting);
}

/// Trains the two weights, of which the first is updated in place, and checks `%x_of9` only late in the step.
constexpr const char *LateCheck = R"(
graph(%x : Float(64, 200), %w1 : Float(96, 200), %w2 : Float(9, 96), %buffer : Float(64, 200), %x_of9 : Long(64)):
  %seen = aten::add_(%buffer, %x)
  %h = aten::linear(%x, %w1)
  %a = aten::relu(%h)
  %y = aten::linear(%a, %w2)
  %loss = aten::cross_entropy_loss(%y, %x_of9)
  return (%loss))";

TEST(CpuState, IsUntouchedByARunThatFailsACheck) {
  Job job = Job::training(LateCheck, {.optimizer = {.kind = OptimizerOptions::Kind::Adam}});
  for (unsigned threads : {1, 2, 5}) {
    std::unique_ptr<Backend> backend = cpuBackend("", threads);
    std::unique_ptr<State> state = backend->createState();
    for (const auto &[name, tensor] : job.initialState)
      state->set(name, tensor);
    std::unique_ptr<Program> program = throwIf(backend->compile(job.graphs[0]->clone(), *state));
    Tensor targets = randomInput("x_of9", Type::tensor(DType::Long, {64}));
    std::vector<Tensor> feeds = {randomInput("x", Type::tensor(DType::Float, {64, 200})), targets};
    for (int64_t row : {0, 40, 63}) {
      targets.set(row, 1234);
      EXPECT_NE(llvm::toString(program->run(feeds).takeError()).find("1234"), std::string::npos);
      targets.set(row, 0);
      for (const auto &[name, tensor] : job.initialState)
        EXPECT_TRUE(state->get(name) == tensor) << name << " with " << threads << " threads";
    }
    EXPECT_EQ(llvm::toString(program->run(feeds).takeError()), "");
    for (const char *name : {"w1", "w2", "buffer"})
      EXPECT_FALSE(state->get(name) == job.initialState.at(name)) << name;
  }
}

} // namespace
} // namespace gradus::test
