#include "ir/OpSet.h"

namespace gradus {

static void requireRanks(Val x, int64_t ranks) {
  if (ranks < 1)
    fail(x, "there must be at least one rank, not {0}", ranks);
}

void defineCollectives(OpSet &ops) {
  ops.function("gradus::all_reduce(Tensor x, *, int ranks) -> Tensor")
      .doc("The sum of every rank's `x`, which is `Float`, `Double` or `Long`. All ranks get the same bits.")
      .differentiability(Differentiability::Forbidden)
      .body([](Val x, int64_t ranks) {
        requireRanks(x, ranks);
        if (!llvm::is_contained({DType::Float, DType::Double, DType::Long}, x.dtype()))
          fail(x, "{0} is {1}, but must be Float, Double or Long", x, x.dtype());
        return x;
      });
  ops.function("gradus::all_gather(Tensor x, *, int ranks) -> Tensor")
      .doc("Every rank's `x`, in order, joined along the first axis, which has size 1 in `x`.")
      .differentiability(Differentiability::Forbidden)
      .body([](Val x, int64_t ranks) {
        requireRanks(x, ranks);
        if (x.rank() == 0 || x.size(0) != 1)
          fail(x, "{0} has sizes {1}, but the first must be 1", x, toString(x.sizes()));
        Dims sizes = x.sizes();
        sizes[0] = ranks;
        return broadcastTo(x, sizes);
      });
}

} // namespace gradus
