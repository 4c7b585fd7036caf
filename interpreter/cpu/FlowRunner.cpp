#include "interpreter/cpu/FlowRunner.h"

#include "interpreter/cpu/Flow.h"

namespace gradus {

FlowImage FlowImage::of(const Graph &graph) {
  TableWriter tables;
  Flow flow = planFlow(graph, tables);
  FlowImage image{std::move(tables).take(), flow.actions};
  for (auto [given, bytes] : flow.variables)
    image.variables.push_back({given && given->node() ? *given->constantTensor() : Tensor(), bytes});
  for (auto [variable, result] : llvm::zip(flow.results, graph.body().results()))
    image.results.push_back({variable, result->type.plain()});
  for (const Node *region : flow.regions)
    image.resultCounts.push_back(region->outputs().size());
  return image;
}

FlowRunner::FlowRunner(FlowImage image, ArrayRef<Tensor> inputs, ArrayRef<std::unique_ptr<RegionRunner>> regions)
    : flow(std::move(image)), regions(regions), cells(inputs) {
  cells.resize(flow.variables.size());
  for (const auto &[variable, type] : flow.results)
    cells[variable] = results.emplace_back(type.dtype(), type.sizes());
  for (auto [cell, variable] : llvm::drop_begin(llvm::zip(cells, flow.variables), inputs.size()))
    if (!cell)
      cell = variable.constant ? variable.constant : Tensor(DType::Byte, variable.bytes);
  for (const Tensor &cell : cells)
    variables.push_back(cell.data());
  for (auto [region, resultCount] : llvm::zip_equal(regions, flow.resultCounts))
    pointers.emplace_back(region->image().capturedCount + resultCount);
}

ArrayRef<Tensor> FlowRunner::run(Team &team, unsigned threads) {
  auto runRegion = [&](int64_t number, runtime::Span<int32_t> operands) {
    for (auto [pointer, operand] : llvm::zip(pointers[number], operands))
      runtime::refresh(pointer, variables[operand]);
    ArrayRef<std::byte *> own = pointers[number];
    regions[number]->run(team, threads, own.drop_back(flow.resultCounts[number]),
                         own.take_back(flow.resultCounts[number]));
    return true;
  };
  runtime::run({flow.tables.data()}, flow.actions, variables.data(), runRegion);
  return results;
}

} // namespace gradus
