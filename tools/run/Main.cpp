#include "include/gradus/graph.hpp"
#include "ir/Diagnostic.h"
#include "ir/Tensor.h"
#include "ir/Type.h"
#include "tools/common/Tool.h"

#include <charconv>
#include <cmath>

namespace gradus {
namespace {

namespace cl = llvm::cl;

cl::opt<std::string> graphPath(cl::Positional, cl::Required, cl::desc("FILE"), cl::cat(toolOptions()));

/// The shortest digits that give the element back.
void printElement(raw_ostream &out, DType dtype, Scalar value) {
  if (!isFloating(dtype)) {
    out << value;
    return;
  }
  char text[32];
  double number = std::isnan(value.toDouble()) ? std::fabs(value.toDouble()) : value.toDouble();
  auto end = dtype == DType::Double ? std::to_chars(text, std::end(text), number)
                                    : std::to_chars(text, std::end(text), static_cast<float>(number));
  out << StringRef(text, end.ptr - text);
}

void printElements(raw_ostream &out, const Tensor &tensor, int64_t axis, int64_t &position) {
  if (axis == tensor.rank())
    return printElement(out, tensor.dtype(), tensor.get(position++));
  out << '[';
  for (int64_t i = 0; i < tensor.sizes()[axis] && tensor.numel() > 0; ++i) {
    out << (i ? ", " : "");
    printElements(out, tensor, axis + 1, position);
  }
  out << ']';
}

void printTensor(raw_ostream &out, const api::Tensor &result) {
  Tensor tensor(static_cast<DType>(result.dtype), result.sizes, static_cast<std::byte *>(result.data.get()),
                result.data);
  out << result.name << " : " << Type::of(tensor) << " = ";
  int64_t position = 0;
  printElements(out, tensor, 0, position);
  out << '\n';
}

void printTimes(std::vector<double> seconds) {
  llvm::sort(seconds);
  llvm::errs() << format("{0} runs: median {1:F4} ms, fastest {2:F4} ms\n", seconds.size(),
                         1e3 * seconds[seconds.size() / 2], 1e3 * seconds.front());
}

void run(const CommandLine &line) {
  std::vector<double> seconds;
  std::vector<api::Tensor> results = api::run(api::Graph::load(graphPath, line.opVersion), {}, line.options, &seconds);
  if (!seconds.empty())
    printTimes(seconds);
  if (llvm::is_contained(llvm::make_first_range(line.options), "outputs"))
    return;
  for (const api::Tensor &result : results)
    printTensor(llvm::outs(), result);
}

} // namespace
} // namespace gradus

int main(int argc, char **argv) {
  using namespace gradus;
  return runTool(argc, argv, "Runs a graph once.\n", api::optionsOf(api::Task::Run), run);
}
