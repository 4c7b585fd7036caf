#pragma once

#include "api/ForkWatch.h"
#include "include/gradus/graph.hpp"
#include "ir/Graph.h"

#include <cfenv>
#include <clocale>
#include <map>

// What lies between a host program and the layers.
namespace gradus {

struct api::Graph::Impl {
  std::shared_ptr<const gradus::Graph> graph;
  std::optional<int64_t> opVersion;
  /// Whether passes have made it something else than its source says.
  bool isEdited = false;
};

/// Gives this thread the default floating-point modes and the C locale, and then the host's again. Threads that start
/// meanwhile inherit the modes.
class Visit {
public:
  Visit();
  ~Visit();
  Visit(const Visit &) = delete;
  Visit &operator=(const Visit &) = delete;

private:
  std::fenv_t hostModes;
  locale_t plainLocale;
  locale_t hostLocale;
};

/// Turns a `Diagnostic` or a lack of memory into an `api::Error`. What the host's callbacks throw passes through.
void enterLibrary(function_ref<void()> work);

/// The body of a public function that has a `ForkWatch` only where it needs one.
template <class Work> auto enterUnwatched(Work work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    enterLibrary(work);
  } else {
    std::optional<decltype(work())> result;
    enterLibrary([&] { result.emplace(work()); });
    return std::move(*result);
  }
}

/// The body of any other.
template <class Work> auto enter(Work work) {
  return enterUnwatched([&] {
    ForkWatch watch;
    return work();
  });
}

// These throw a `Diagnostic`.

const api::Graph::Impl &contentsOf(const api::Graph &graph);
/// The caller's elements where they lie, perhaps misaligned. The result must not outlive the call.
Tensor borrow(const api::TensorView &view);
/// Aligned, so a copy where need be. Refuses a tensor without a name, and two with one name.
std::map<std::string, Tensor> borrowAll(std::span<const api::TensorView> views);
/// Copies the elements unless they are the tensor's alone.
api::Tensor handOver(std::string name, Tensor tensor);
/// The same for a graph's results, as `output.N`.
std::vector<api::Tensor> handOverOutputs(std::vector<Tensor> outputs);

} // namespace gradus
