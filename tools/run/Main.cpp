#include "tools/common/GraphFlags.h"
#include "tools/common/InputFlags.h"
#include "tools/common/PrecisionFlags.h"
#include "tools/common/Tool.h"
#include "train/RunGraph.h"
#include "train/files/TensorFile.h"

#include <charconv>
#include <cmath>

namespace gradus {
namespace {

namespace cl = llvm::cl;

cl::opt<std::string> graphPath(cl::Positional, cl::Required, cl::desc("FILE"), cl::cat(toolOptions()));
cl::opt<std::string> outputsPath("outputs", cl::value_desc("FILE"), cl::cat(toolOptions()),
                                 cl::desc("Write the results as safetensors, and do not print them"));
cl::list<std::string> gradientNames("grad", cl::CommaSeparated, cl::value_desc("NAME,..."), cl::cat(toolOptions()),
                                    cl::desc("Also give the gradient of the first result in these inputs"));
cl::opt<std::string> backendName("backend", cl::init("cpu"), cl::value_desc("NAME"), cl::cat(toolOptions()),
                                 cl::desc("cpu (the default) or reference"));
cl::opt<unsigned> threads("threads", cl::value_desc("N"), cl::cat(toolOptions()),
                          cl::desc("The number of threads (default: every core that the process may use)"));
cl::opt<int64_t> seed("seed", cl::value_desc("N"), cl::cat(toolOptions()),
                      cl::desc("The seed of random operators (default: 0)"));
cl::opt<unsigned> repeats("repeat", cl::value_desc("N"), cl::cat(toolOptions()),
                          cl::desc("Run N more times, and report on standard error how long a run takes"));

constexpr unsigned MaxThreads = 1024;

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

void printTensor(raw_ostream &out, const NamedTensor &result) {
  out << result.name << " : " << Type::tensor(result.tensor.dtype(), result.tensor.sizes()) << " = ";
  int64_t position = 0;
  printElements(out, result.tensor, 0, position);
  out << '\n';
}

void printTimes(std::vector<double> seconds) {
  llvm::sort(seconds);
  llvm::errs() << format("{0} runs: median {1:F4} ms, fastest {2:F4} ms\n", seconds.size(),
                         1e3 * seconds[seconds.size() / 2], 1e3 * seconds.front());
}

std::vector<NamedTensor> underOutputNames(const RunResults &results) {
  std::vector<NamedTensor> named;
  for (const NamedTensor &output : results.outputs)
    named.push_back({format("output.{0}", named.size()), output.tensor});
  llvm::append_range(named, results.written);
  for (const NamedTensor &gradient : results.gradients)
    named.push_back({"grad." + gradient.name, gradient.tensor});
  return named;
}

Error writeOutputs(ArrayRef<NamedTensor> named) {
  TensorFile file;
  for (const auto &[name, tensor] : named)
    if (!file.tensors.try_emplace(name, tensor).second && !(file.tensors[name] == tensor))
      return error("two results have the name '{0}': rename the input", name);
  return writeTensorFile(outputsPath, file);
}

Error run() {
  if (threads.getNumOccurrences() && (threads < 1 || threads > MaxThreads))
    return error("--threads must be from 1 to {0}, but is {1}", MaxThreads, threads.getValue());
  std::unique_ptr<Graph> graph = throwIf(loadCurrentGraph(graphPath));
  FlagInputs inputs = throwIf(inputsFromFlags());
  std::unique_ptr<Backend> backend = throwIf(createBackend(backendName, {.threads = threads}));

  RunOptions options{.gradients = gradientNames, .precision = precisionFromFlags(), .seed = seed, .repeats = repeats};
  RunResults results =
      throwIf(runGraph(std::move(graph), std::move(inputs.tensors), std::move(inputs.bindings), *backend, options));
  if (repeats > 0)
    printTimes(results.seconds);
  std::vector<NamedTensor> named = underOutputNames(results);
  if (outputsPath.getNumOccurrences())
    return writeOutputs(named);
  for (const NamedTensor &result : named)
    printTensor(llvm::outs(), result);
  return Error::success();
}

} // namespace
} // namespace gradus

int main(int argc, char **argv) { return gradus::runTool(argc, argv, "Runs a graph once.\n", gradus::run); }
