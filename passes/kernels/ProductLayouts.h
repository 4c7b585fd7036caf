#pragma once

#include "passes/kernels/KnownLayouts.h"
#include "passes/kernels/Orientation.h"

namespace gradus {

/// The part of `chooseLayouts` that arranges products and transforms, their operands and the weights that they read.
class ProductLayouts {
public:
  ProductLayouts(KnownLayouts &known, const Target &target) : known(known), target(target) {}

  /// Gives the product that takes the place of `result`.
  Val orientProduct(Val result);
  /// A dense copy of a reshape that products read, if it merges pieces, such as attention's heads, that suit no tile.
  std::optional<Val> joinPieces(Val view);
  /// A transform's axes are already in the order that suits its readers, and it runs along the last.
  std::optional<Val> orientTransform(Val result);

private:
  ProductOperand describe(Value &operand);
  void packWeight(Value &weight, const ProductOperand &own, const ProductOperand &other, int64_t vectorAxis);
  Val widenBase(Val x);
  Val widenParts(Val x);
  bool hasWideCopy(Val x) const;
  void prepareLowPrecision(Val &a, Val &b, const ProductOperand &layout, ArrayRef<int64_t> axes, int64_t reuse);

  KnownLayouts &known;
  const Target &target;
  llvm::DenseMap<std::pair<const Value *, const Block *>, Value *> widened;
};

} // namespace gradus
