#include "test/ir/ops/tensor/Calculator.h"

#include <cmath>
#include <numeric>

namespace gradus {
namespace {

class Arrangement : public Calculator {
protected:
  /// Each element is its row-major position.
  Val counting(const Ints &sizes) {
    Doubles values(product(sizes));
    std::iota(values.begin(), values.end(), 0);
    return tensor(values, DType::Float, sizes);
  }
  Val indices(const Doubles &values, const std::optional<Ints> &sizes = std::nullopt) {
    return tensor(values, DType::Long, sizes);
  }
};

TEST_F(Arrangement, IndexedAxesStayInPlaceOnlyIfTheyAreNeighbours) {
  Val x = counting({2, 3, 2});
  Val together = call("index", {x, Vals{Val(), indices({2, 0}), indices({1, -2})}});
  EXPECT_EQ(valuesOf(together), (Doubles{5, 0, 11, 6}));
  Val apart = call("index", {x, Vals{indices({1, 0}), Val(), indices({0, 1})}});
  EXPECT_EQ(apart.extents(), (Ints{2, 3}));
  EXPECT_EQ(valuesOf(apart), (Doubles{6, 8, 10, 1, 3, 5}));
}

TEST_F(Arrangement, RepeatedIndicesAddUpOnlyOnRequest) {
  Val x = tensor({10, 20});
  Vals places{indices({1, 1})};
  EXPECT_EQ(valuesOf(call("index_put", {x, places, tensor({1, 2})})), (Doubles{10, 2}));
  EXPECT_EQ(valuesOf(call("index_put", {x, places, tensor({1, 2}), true})), (Doubles{10, 23}));
}

TEST_F(Arrangement, ASmallIndexScattersIntoACorner) {
  Val y = call("scatter_add",
               {counting({2, 3}), 0, indices({1, 0}, Ints{1, 2}), tensor({10, 20, 30}, DType::Float, Ints{1, 3})});
  EXPECT_EQ(valuesOf(y), (Doubles{0, 21, 2, 13, 4, 5}));
}

TEST_F(Arrangement, OperatorsTakeSizesThatTheDataDecide) {
  Val x = counting({4, 2});
  Val mask = tensor({1, 0, 1, 1}, DType::Bool);
  Val rows = call("index", {x, Vals{mask}});
  ASSERT_FALSE(rows.type().isStatic());
  EXPECT_EQ(valuesOf(call("nonzero", {mask})), (Doubles{0, 2, 3}));
  EXPECT_EQ(valuesOf(call("mean", {rows})), Doubles{23.f / 6});
  EXPECT_EQ(valuesOf(call("slice", {rows, 0, -2, std::nullopt})), (Doubles{4, 5, 6, 7}));
  EXPECT_EQ(valuesOf(call("roll", {call("select", {rows, 1, 0}), Ints{1}})), (Doubles{6, 0, 4}));
  EXPECT_EQ(valuesOf(call("arange", {rows.size(0)})), (Doubles{0, 1, 2}));
  EXPECT_EQ(valuesOf(call("index_put", {x, Vals{mask}, -rows})), (Doubles{0, -1, 2, 3, -4, -5, -6, -7}));
  EXPECT_EQ(gradientOf(call("cat", {Vals{rows, x}}), x), (Doubles{2, 2, 1, 1, 2, 2, 2, 2}));
}

TEST_F(Arrangement, ViewsShowTheRightElements) {
  Val x = counting({3, 4});
  EXPECT_EQ(valuesOf(call("diagonal", {x, 2})), (Doubles{2, 7}));
  EXPECT_EQ(valuesOf(call("diagonal", {x, 1, 1, 0})), (Doubles{4, 9}));
  EXPECT_EQ(valuesOf(call("slice", {x, 1, -100, INT64_MAX, INT64_MAX})), (Doubles{0, 4, 8}));
  EXPECT_EQ(valuesOf(call("unfold", {counting({5}), 0, 3, 2})), (Doubles{0, 1, 2, 2, 3, 4}));
  EXPECT_EQ(valuesOf(callForSeveral("chunk", {counting({5}), 4}).back()), Doubles{4});
  EXPECT_EQ(call("movedim", {counting({2, 3, 4}), Ints{0, 2}, Ints{1, 0}}).extents(), (Ints{4, 2, 3}));
}

TEST_F(Arrangement, RepeatsAreOfTheWholeOrOfEachElement) {
  Val x = counting({3});
  EXPECT_EQ(valuesOf(call("repeat", {x, Ints{2}})), (Doubles{0, 1, 2, 0, 1, 2}));
  EXPECT_EQ(valuesOf(call("repeat_interleave", {x, 2, 0})), (Doubles{0, 0, 1, 1, 2, 2}));
  EXPECT_EQ(valuesOf(call("repeat_interleave", {x, indices({1, 0, 3}), 0})), (Doubles{0, 2, 2, 2}));
}

TEST_F(Arrangement, SortsAreStableAndNaNIsTheGreatest) {
  Val x = tensor({2, NAN, 1, 2});
  EXPECT_EQ(valuesOf(call("argsort", {x})), (Doubles{2, 0, 3, 1}));
  EXPECT_EQ(valuesOf(callForSeveral("topk", {x, 3}).back()), (Doubles{1, 0, 3}));
  EXPECT_EQ(valuesOf(callForSeveral("topk", {x, 1, 0, false}).back()), Doubles{2});
  EXPECT_EQ(valuesOf(call("argmin", {x})), Doubles{1});
  Val bounds = tensor({1, 3, 3, 5, 8});
  EXPECT_EQ(valuesOf(call("bucketize", {tensor({0, 3, 8, 9}), bounds})), (Doubles{0, 1, 4, 5}));
  EXPECT_EQ(valuesOf(call("bucketize", {tensor({0, 3, 8, 9}), bounds, false, true})), (Doubles{0, 3, 5, 5}));
}

TEST_F(Arrangement, ShortCallsOfFactoriesReadAsInPython) {
  EXPECT_EQ(valuesOf(call("arange", {1, 4})), (Doubles{1, 2, 3}));
  EXPECT_EQ(valuesOf(call("arange", {5, 0, -2})), (Doubles{5, 3, 1}));
  EXPECT_EQ(call("arange", {1, DType::Float, std::nullopt, std::nullopt, std::nullopt}).dtype(), DType::Float);
  EXPECT_EQ(valuesOf(call("eye", {2, 3})), (Doubles{1, 0, 0, 0, 1, 0}));
  EXPECT_EQ(valuesOf(call("linspace", {-1, 1, 5})), (Doubles{-1, -0.5, 0, 0.5, 1}));
}

TEST_F(Arrangement, TriangleIndicesListEachElementOnce) {
  for (int64_t rows : {0, 2, 4})
    for (int64_t offset : {-9, -2, 0, 1, 9})
      for (bool isLower : {true, false}) {
        Doubles rowIndices, columnIndices;
        for (int64_t row : range(rows))
          for (int64_t column : range(3))
            if (isLower ? column - row <= offset : column - row >= offset) {
              rowIndices.push_back(row);
              columnIndices.push_back(column);
            }
        llvm::append_range(rowIndices, columnIndices);
        EXPECT_EQ(valuesOf(call(isLower ? "tril_indices" : "triu_indices", {rows, 3, offset})), rowIndices);
      }
}

} // namespace
} // namespace gradus
