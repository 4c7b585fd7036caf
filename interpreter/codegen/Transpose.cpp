#include "interpreter/codegen/Transpose.h"

namespace gradus {

/// Each round swaps the off-diagonal blocks of every square of twice their size.
static void transposeInRegisters(IRBuilder &ir, Registers &rows) {
  int lanes = rows.size();
  for (int block = 1; block < lanes; block *= 2) {
    SmallVector<int> upper, lower;
    for (int lane = 0; lane < lanes; ++lane) {
      upper.push_back(lane & block ? lanes + lane - block : lane);
      lower.push_back(lane & block ? lanes + lane : lane + block);
    }
    for (int row = 0; row < lanes; ++row)
      if (!(row & block)) {
        Register a = rows[row], b = rows[row + block];
        rows[row] = ir.CreateShuffleVector(a, b, upper);
        rows[row + block] = ir.CreateShuffleVector(a, b, lower);
      }
  }
}

void emitTranspose(IRBuilder &ir, unsigned lanes, Register inCount, function_ref<Register(Register)> produce,
                   Register outCount, function_ref<void(Register, Register)> consume) {
  // A count that is known only at run time needs a loop, and so the rows go through memory.
  Register square = nullptr;
  llvm::Type *rowType = nullptr;
  auto rowAt = [&](Register row) {
    if (!square)
      square = emitStackSlot(ir, llvm::ArrayType::get(rowType, lanes));
    return ir.CreateGEP(rowType, square, row);
  };

  Registers rows;
  if (std::optional<int64_t> count = knownValue(inCount)) {
    for (int64_t row = 0; row < *count; ++row)
      rows.push_back(produce(ir.getInt64(row)));
    rowType = rows[0]->getType();
    rows.resize(lanes, llvm::Constant::getNullValue(rowType));
  } else {
    emitFor(ir, ir.getInt64(0), inCount, 1, [&](Register row) {
      Register value = produce(row);
      rowType = value->getType();
      ir.CreateStore(value, rowAt(row));
    });
    for (unsigned row = 0; row < lanes; ++row)
      rows.push_back(ir.CreateFreeze(ir.CreateLoad(rowType, rowAt(ir.getInt64(row)))));
  }

  transposeInRegisters(ir, rows);
  if (std::optional<int64_t> count = knownValue(outCount)) {
    for (int64_t row = 0; row < *count; ++row)
      consume(ir.getInt64(row), rows[row]);
    return;
  }
  for (auto [row, value] : llvm::enumerate(rows))
    ir.CreateStore(value, rowAt(ir.getInt64(row)));
  emitFor(ir, ir.getInt64(0), outCount, 1, [&](Register row) { consume(row, ir.CreateLoad(rowType, rowAt(row))); });
}

} // namespace gradus
