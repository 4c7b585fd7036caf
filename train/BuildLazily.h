#pragma once

#include "interpreter/Backend.h"
#include "interpreter/cache/CacheEntry.h"
#include "passes/MixedPrecision.h"

#include <typeinfo>

namespace gradus {

GRADUS_FIELDS(MixedPrecisionOptions, precision, level, keepFp32, isPrecisionNative)

using Graphs = std::vector<std::unique_ptr<Graph>>;

/// For each of a job's bindings, the values that specializing has read.
using ValuesRead = std::vector<llvm::StringMap<Tensor>>;

/// Covers the names of the bindings' values, and not their elements.
std::string keyOfJob(const Graph &source, ArrayRef<Bindings> bindings, function_ref<void(Archive &)> describeJob);
bool areUnchanged(const ValuesRead &read, ArrayRef<Bindings> bindings);
/// False if the graphs were specialized to whole tensors, and so are unlikely to be needed again.
bool areNumbers(const ValuesRead &read);
/// `build` is called at most once, for all of them. `key` may be empty.
std::vector<LazyGraph> deferGraphs(StringRef key, const ValuesRead &read, const Sources &sources,
                                   std::function<Graphs()> build);

template <class Outline> struct OutlineEntry {
  ValuesRead read;
  Outline outline;
};

template <class Outline> void transcribe(Archive &archive, OutlineEntry<Outline> &entry) {
  archive(entry.read, entry.outline);
}

/// Specializes `source`, which must outlive the result, to one graph for each of `bindings`. A job is a struct of the
/// options for that, with the member
///
///   Graphs build(const Graph &source, ArrayRef<Bindings> bindings, Outline &outline) const
///
/// which also fills in all that the caller needs to know of the graphs. If the cache has that outline, nothing is built
/// yet. `build` sees nothing but what the key covers, so no option can be left out. Throws a `Diagnostic`.
template <class Job, class Outline>
std::vector<LazyGraph> buildLazily(const Job &job, const Graph &source, std::vector<Bindings> bindings,
                                   const Backend &backend, Outline &outline) {
  auto describeJob = [&](Archive &archive) { archive(std::string(typeid(Job).name()), job); };
  std::string key = backend.keepsPrograms() ? keyOfJob(source, bindings, describeJob) : "";
  CacheEntry entry(key, source.sources);
  if (auto found = key.empty() ? std::nullopt : entry.read<OutlineEntry<Outline>>();
      found && areUnchanged(found->read, bindings)) {
    outline = std::move(found->outline);
    return deferGraphs(key, found->read, source.sources, [job, &source, bindings = std::move(bindings)] {
      Outline again;
      return job.build(source, bindings, again);
    });
  }

  OutlineEntry<Outline> made{ValuesRead(bindings.size())};
  for (auto [own, read] : llvm::zip(bindings, made.read))
    own.values.noteReadsIn(read);
  auto graphs = std::make_shared<Graphs>(job.build(source, bindings, made.outline));
  if (!areNumbers(made.read))
    key.clear();
  if (!key.empty())
    entry.write(made);
  outline = std::move(made.outline);
  return deferGraphs(key, made.read, source.sources, [graphs] { return std::move(*graphs); });
}

} // namespace gradus
