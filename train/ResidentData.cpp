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

void keepDataInState(Graph &graph, const Dataset &data, int64_t rows, Backend &backend, State &state) {
  Block &body = graph.body();
  Value *numbers = nullptr;
  for (Value *input : SmallVector<Value *>(body.inputs())) {
    const Column *column = state.contains(input->name) ? nullptr : data.column(input->name);
    if (!column || !column->hasRows() || input->uses().empty())
      continue;
    std::string name = gradus::format("gradus.data.{0}", static_cast<const void *>(column));
    if (!state.contains(name)) {
      if (!backend.wantsData(column->rows() * column->rowBytes()))
        continue;
      state.set(name, allRows(*column));
    }
    if (!numbers)
      numbers = body.addInput(Type::tensor(DType::Long, {rows}), RowsName.str());
    Builder builder(body);
    builder.cursor.before = body.nodes().empty() ? nullptr : &body.nodes().front();
    builder.cursor.location = input->location;
    Val whole = builder[body.addInput(column->typeOf(column->rows()), name)];
    input->replaceAllUsesWith(take(whole, builder[numbers], 0).value());
    body.removeInput(input->index());
  }
}

} // namespace gradus
