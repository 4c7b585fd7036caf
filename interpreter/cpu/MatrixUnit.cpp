#include "interpreter/cpu/MatrixUnit.h"

#include "interpreter/codegen/Math.h"

#include "llvm/IR/IntrinsicsX86.h"

#include <array>

namespace gradus {
namespace {

constexpr int64_t PairBytes = 4, RowBytes = MatrixRows * PairBytes;

int64_t rowsOf(int tile, int64_t pairs) { return tile >= MatrixUnit::FirstFactor ? pairs : MatrixRows; }

int64_t bytesInRowOf(int tile, int64_t pairs) {
  return tile >= MatrixUnit::FirstTerm && tile < MatrixUnit::FirstFactor ? pairs * PairBytes : RowBytes;
}

Register rowOf(IRBuilder &ir, Register base, Register row, int64_t rowBytes) {
  return ir.CreatePtrAdd(base, ir.CreateMul(row, ir.getInt64(rowBytes)));
}

} // namespace

Register emitDotOfPairs(IRBuilder &ir, const Machine &machine, Register a, Register b, Register total) {
  auto *floats = llvm::cast<llvm::FixedVectorType>(total->getType());
  if (machine.hasDotInstruction) {
    auto *pairs = llvm::FixedVectorType::get(ir.getBFloatTy(), 2 * floats->getNumElements());
    return ir.CreateIntrinsic(llvm::Intrinsic::x86_avx512bf16_dpbf16ps_512, {},
                              {total, ir.CreateBitCast(a, pairs), ir.CreateBitCast(b, pairs)});
  }
  for (bool isUpper : {true, false}) {
    auto half = [&](Register pair) {
      Register bits = ir.CreateBitCast(pair, llvm::VectorType::getInteger(floats));
      return ir.CreateBitCast(isUpper ? ir.CreateAnd(bits, 0xFFFF0000) : ir.CreateShl(bits, 16), floats);
    };
    Register first = half(a);
    total = emitMultiplyAdd(ir, first, half(b), total);
  }
  return total;
}

MatrixUnit::MatrixUnit(IRBuilder &ir, const Machine &machine, int64_t pairs) : ir(ir), machine(machine), pairs(pairs) {
  for (int tile = 0; tile < Count && !machine.hasMatrixInstructions; ++tile)
    emulated.push_back(
        ir.CreateAlloca(llvm::ArrayType::get(llvm::FixedVectorType::get(ir.getFloatTy(), MatrixRows), MatrixRows)));
}

void MatrixUnit::configure(IRBuilder &ir, const Machine &machine, int64_t pairs) {
  if (!machine.hasMatrixInstructions)
    return;
  // The operand of LDTILECFG: palette 1, from byte 16 each register's row in bytes (16 bits), from byte 48 its rows.
  std::array<uint8_t, 64> bytes{1};
  for (int tile = 0; tile < Count; ++tile) {
    bytes[16 + 2 * tile] = bytesInRowOf(tile, pairs);
    bytes[48 + tile] = rowsOf(tile, pairs);
  }
  Register contents = llvm::ConstantDataVector::get(ir.getContext(), ArrayRef<uint8_t>(bytes)),
           place = ir.CreateAlloca(contents->getType());
  ir.CreateStore(contents, place);
  ir.CreateIntrinsic(llvm::Intrinsic::x86_ldtilecfg, {}, {place});
}

void MatrixUnit::release(IRBuilder &ir, const Machine &machine) {
  if (machine.hasMatrixInstructions)
    ir.CreateIntrinsic(llvm::Intrinsic::x86_tilerelease, {}, {});
}

void MatrixUnit::zero(int tile) {
  if (machine.hasMatrixInstructions)
    ir.CreateIntrinsic(llvm::Intrinsic::x86_tilezero, {}, {ir.getInt8(tile)});
  else
    ir.CreateMemSet(emulated[tile], ir.getInt8(0), MatrixRows * RowBytes, llvm::Align(RowBytes));
}

void MatrixUnit::copy(int tile, Register memory, int64_t rowBytes, bool isLoad) {
  if (machine.hasMatrixInstructions) {
    ir.CreateIntrinsic(isLoad ? llvm::Intrinsic::x86_tileloadd64 : llvm::Intrinsic::x86_tilestored64, {},
                       {ir.getInt8(tile), memory, ir.getInt64(rowBytes)});
    return;
  }
  emitFor(ir, ir.getInt64(0), ir.getInt64(rowsOf(tile, pairs)), 1, [&](Register row) {
    Register inside = rowOf(ir, emulated[tile], row, RowBytes), outside = rowOf(ir, memory, row, rowBytes);
    ir.CreateMemCpy(isLoad ? inside : outside, {}, isLoad ? outside : inside, {}, bytesInRowOf(tile, pairs));
  });
}

void MatrixUnit::load(int tile, Register from, int64_t rowBytes) { copy(tile, from, rowBytes, true); }

void MatrixUnit::store(int tile, Register to, int64_t rowBytes) { copy(tile, to, rowBytes, false); }

void MatrixUnit::dot(int sums, int term, int factor) {
  if (machine.hasMatrixInstructions) {
    ir.CreateIntrinsic(llvm::Intrinsic::x86_tdpbf16ps, {}, {ir.getInt8(sums), ir.getInt8(term), ir.getInt8(factor)});
    return;
  }
  auto *vector = llvm::FixedVectorType::get(ir.getFloatTy(), MatrixRows);
  emitFor(ir, ir.getInt64(0), ir.getInt64(MatrixRows), 1, [&](Register row) {
    Register place = rowOf(ir, emulated[sums], row, RowBytes), terms = rowOf(ir, emulated[term], row, RowBytes);
    Registers total{ir.CreateLoad(vector, place)};
    emitFor(ir, ir.getInt64(0), ir.getInt64(pairs), 1, total, [&](Register pair) {
      Register element =
          ir.CreateVectorSplat(MatrixRows, ir.CreateLoad(ir.getFloatTy(), rowOf(ir, terms, pair, PairBytes)));
      total[0] = emitDotOfPairs(ir, machine, ir.CreateLoad(vector, rowOf(ir, emulated[factor], pair, RowBytes)),
                                element, total[0]);
    });
    ir.CreateStore(total[0], place);
  });
}

} // namespace gradus
