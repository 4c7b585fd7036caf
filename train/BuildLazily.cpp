#include "train/BuildLazily.h"

#include "interpreter/cache/DescribeGraph.h"
#include "interpreter/cache/Key.h"

namespace gradus {

static void transcribe(Archive &archive, InputValues &values) {
  archive(std::vector<std::string>(values.names().begin(), values.names().end()));
}
GRADUS_FIELDS(Bindings, tensors, aliases, values, settings, training, useDeclaredTypes)

std::string keyOfJob(const Graph &source, ArrayRef<Bindings> bindings, function_ref<void(Archive &)> describeJob) {
  return keyOf(source.sources, [&](Archive &archive) {
    describeJob(archive);
    describeGraph(archive, source);
    for (const Bindings &own : bindings)
      archive(own);
  });
}

bool areUnchanged(const ValuesRead &read, ArrayRef<Bindings> bindings) {
  return llvm::all_of_zip(read, bindings, [](const llvm::StringMap<Tensor> &then, const Bindings &now) {
    return llvm::all_of(then, [&](const auto &value) { return value.second == now.values.read(value.first()); });
  });
}

bool areNumbers(const ValuesRead &read) {
  return llvm::all_of(read, [](const llvm::StringMap<Tensor> &values) {
    return llvm::all_of(values, [](const auto &value) { return value.second.numel() == 1; });
  });
}

std::vector<LazyGraph> deferGraphs(StringRef key, const ValuesRead &read, const Sources &sources,
                                   std::function<Graphs()> build) {
  struct Shared {
    std::function<Graphs()> build;
    Graphs graphs;
  };
  auto shared = std::make_shared<Shared>(Shared{std::move(build)});
  auto keyAt = [&](size_t index) {
    return keyOf({}, [&](Archive &archive) {
      archive(key.str(), index);
      // A table that was read back may go through its names in another order.
      for (const llvm::StringMap<Tensor> &values : read) {
        std::map<std::string, Tensor> sorted;
        for (const auto &[name, tensor] : values)
          sorted[name.str()] = tensor;
        archive(sorted);
      }
    });
  };
  std::vector<LazyGraph> graphs;
  for (size_t index = 0; index < read.size(); ++index)
    graphs.emplace_back(key.empty() ? "" : keyAt(index), sources, [shared, index] {
      if (shared->build)
        shared->graphs = std::exchange(shared->build, {})();
      return std::move(shared->graphs[index]);
    });
  return graphs;
}

} // namespace gradus
