#include "train/ResidentData.h"

#include "ir/Primitives.h"

#include <numeric>

namespace gradus {

static Tensor allRows(const Column &column) {
  if (Tensor inPlace = column.slice(0, column.rows()))
    return inPlace;
  std::vector<int64_t> rows(column.rows());
  std::iota(rows.begin(), rows.end(), 0);
  Tensor copy(column.dtype(), column.typeOf(column.rows()).sizes());
  column.gather(rows, copy.data());
  return copy;
}

static std::string stateNameOf(const Column &column) {
  return gradus::format("gradus.data.{0}", static_cast<const void *>(&column));
}

static void takeFromState(Graph &graph, ArrayRef<size_t> positions, const Dataset &data, int64_t rows) {
  Block &body = graph.body();
  SmallVector<Value *> inputs(body.inputs());
  Value *numbers = body.addInput(Type::tensor(DType::Long, {rows}), RowsName.str());
  for (size_t position : positions) {
    Value *input = inputs[position];
    const Column *column = data.column(input->name);
    Builder builder(body);
    builder.cursor.before = body.nodes().empty() ? nullptr : &body.nodes().front();
    builder.cursor.location = input->location;
    Val whole = builder[body.addInput(column->typeOf(column->rows()), stateNameOf(*column))];
    input->replaceAllUsesWith(take(whole, builder[numbers], 0).value());
    body.removeInput(input->index());
  }
}

void keepDataInState(StepGraph &step, const Dataset &data, int64_t rows, Backend &backend, State &state) {
  SmallVector<size_t> positions;
  for (auto [position, input] : llvm::enumerate(step.outline.inputs)) {
    const Column *column = state.contains(input.name) ? nullptr : data.column(input.name);
    if (!column || !column->hasRows() || !input.isUsed)
      continue;
    if (std::string name = stateNameOf(*column); !state.contains(name)) {
      if (!backend.wantsData(column->rows() * column->rowBytes()))
        continue;
      state.set(name, allRows(*column));
    }
    positions.push_back(position);
  }
  if (!positions.empty())
    step.edit([&](Graph &graph) { takeFromState(graph, positions, data, rows); });
}

} // namespace gradus
