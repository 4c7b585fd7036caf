#include "tools/common/BackendFlags.h"
#include "tools/common/Flag.h"
#include "tools/common/GraphFlags.h"
#include "tools/common/InputFlags.h"
#include "tools/common/PrecisionFlags.h"
#include "train/RunGraph.h"
#include "train/files/TensorFile.h"

#include <charconv>
#include <cmath>

namespace gradus {
namespace {

namespace cl = llvm::cl;

cl::opt<std::string> graphPath(cl::Positional, cl::Required, cl::desc("FILE"), cl::cat(toolOptions()));
Flag<std::string> outputsPath("outputs", "FILE", "Write the results as safetensors, and do not print them");
RepeatedFlag gradientNames("grad", "NAME,...", "Also give the gradient of the first result in these inputs",
                           cl::CommaSeparated);
Flag<int64_t> seed("seed", "N", "The seed of random operators (default: 0)");
Flag<int64_t> repeats("repeat", "N", "Run N more times, and report on standard error how long a run takes");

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
  // A file of inputs keeps what the results do not replace.
  auto isOutput = [](const FileRole &input) { return isSameFile(outputsPath, input.path); };
  if (llvm::any_of(inputFilesFromFlags(), isOutput)) {
    TensorFile inputs = throwIf(readTensorFile(outputsPath, ""));
    file.tensors.merge(inputs.tensors);
    file.metadata = std::move(inputs.metadata);
  }
  return writeTensorFile(outputsPath, file);
}

void checkOutputsPath() {
  FileRole output{"--outputs", outputsPath};
  refuseOverwriting(output, graphRole(graphPath));
  refuseOverwriting(output, upgraderFilesFromFlags());
}

Error run() {
  if (outputsPath.isGiven())
    checkOutputsPath();
  BackendChoice choice = backendFromFlags();
  std::unique_ptr<Graph> graph = throwIf(loadCurrentGraph(graphPath));
  FlagInputs inputs = throwIf(inputsFromFlags());
  std::unique_ptr<Backend> backend =
      throwIf(createBackend(choice.name, {.threads = choice.threads, .allowTf32 = choice.allowTf32}));

  RunOptions options{.gradients = gradientNames,
                     .precision = precisionFromFlags(),
                     .seed = seed,
                     .repeats = countFrom(repeats, 0).value_or(0)};
  options.precision.isPrecisionNative = backend->isNative(options.precision.precision);
  RunResults results =
      throwIf(runGraph(std::move(graph), std::move(inputs.tensors), std::move(inputs.bindings), *backend, options));
  if (!results.seconds.empty())
    printTimes(results.seconds);
  std::vector<NamedTensor> named = underOutputNames(results);
  if (outputsPath.isGiven())
    return writeOutputs(named);
  for (const NamedTensor &result : named)
    printTensor(llvm::outs(), result);
  return Error::success();
}

} // namespace
} // namespace gradus

int main(int argc, char **argv) { return gradus::runTool(argc, argv, "Runs a graph once.\n", gradus::run); }
