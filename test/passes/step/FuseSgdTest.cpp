#include "passes/step/FuseSgd.h"
#include "ir/Parser.h"
#include "ir/Verifier.h"
#include "test/passes/step/Stepper.h"
#include "train/RunGraph.h"

#include <gtest/gtest.h>

#include <random>

namespace gradus::test {
namespace {

/// Each leaves `%d`.
const char *const Decays[] = {
    "%d = aten::detach(%g)",
    "%d = aten::add(%g, %p, %decay)",
    "%pulled = aten::mul(%p, %decay)\n%d = aten::add(%pulled, %g)",
};
/// Each leaves `%direction`.
const char *const Momenta[] = {
    "%direction = aten::alias(%d)",
    "%kept = aten::mul_(%v, %momentum)\n%direction = aten::add_(%v, %d)",
    "%kept = aten::mul_(%v, %momentum)\n%next = aten::add_(%v, %d)\n%direction = aten::add(%d, %v, %momentum)",
    "%kept = aten::mul_(%v, %momentum)\n%next = aten::add_(%v, %d)\n%direction = aten::add(%d, %v, %decay)",
    "%kept = aten::mul_(%v, %momentum)\n%direction = aten::add_(%v, %d, %decay)",
};
const char *const Descents[] = {
    "%new = aten::sub_(%p, %direction, %rate)",
    "%change = aten::mul(%lr, %direction)\n%new = aten::sub_(%p, %change)",
    "%change = aten::mul(%direction, %lr)\n%new = aten::add_(%p, %change, %minusOne)",
    "%minus = aten::neg(%lr)\n%change = aten::mul(%direction, %minus)\n%new = aten::add_(%p, %change)",
    "%change = aten::mul(%direction, %rate)\n%moved = aten::sub(%p, %change)\n%new = aten::copy_(%p, %moved)",
    "%shrunk = aten::mul_(%p, %momentum)\n%new = aten::sub_(%p, %direction, %rate)",
};

std::map<std::string, Tensor> writtenBy(const std::string &text, const llvm::StringMap<Tensor> &inputs, bool fuses) {
  Bindings bindings;
  for (const auto &input : inputs)
    bindings.tensors[input.first()] = Type::of(input.second);
  std::unique_ptr<Graph> graph = throwIf(readGraph("update.ir", text));
  if (fuses) {
    throwIf(specialize(*graph, bindings));
    throwIf(fuseSgd(*graph));
    throwIf(verify(*graph));
    auto isSgd = [](const Node &node) { return node.kind().ends_with("sgd"); };
    // With one element, a product does not show which side is the rate.
    if (inputs.at("p").numel() > 1)
      EXPECT_EQ(llvm::count_if(graph->body().nodes(), isSgd), 1);
  }
  std::unique_ptr<Backend> backend = throwIf(createBackend("reference", {.threads = 1}));
  Tensors written;
  for (NamedTensor &tensor : throwIf(runGraph(*graph, inputs, bindings, *backend)).written)
    written[tensor.name] = tensor.tensor;
  return written;
}

TEST(FuseSgd, FindsEveryFormAndKeepsItsBits) {
  std::mt19937 generator(1);
  auto draw = [&](size_t count) {
    Numbers numbers(count);
    for (double &number : numbers)
      number = generator() / 0x1p31 - 1;
    return floats(numbers);
  };
  for (const char *decay : Decays)
    for (const char *momentum : Momenta)
      for (const char *descent : Descents)
        for (size_t size : {1, 16}) {
          std::string text = gradus::format(R"ir(graph(%v : Tensor, %p : Tensor, %g : Tensor, %lr : Tensor):
            %decay : float = prim::Constant[value=0.03]()
            %momentum : float = prim::Constant[value=0.9]()
            %rate : float = prim::Constant[value=0.1]()
            %minusOne : int = prim::Constant[value=-1]()
            {0}
            {1}
            {2}
            return (%g))ir",
                                            decay, momentum, descent);
          SCOPED_TRACE(text);
          llvm::StringMap<Tensor> inputs = {{"p", draw(size)}, {"v", draw(size)}, {"g", draw(size)}, {"lr", draw(1)}};
          Tensors expected = writtenBy(text, inputs, false);
          ASSERT_TRUE(expected.contains("p"));
          EXPECT_TRUE(writtenBy(text, inputs, true) == expected);
        }
}

} // namespace
} // namespace gradus::test
