#pragma once

#include "interpreter/cache/Archive.h"

#include <functional>

namespace gradus {

/// A specialized graph that is made only when it is needed: a backend that finds the program under its key does
/// without. Copies share the graph.
class LazyGraph {
public:
  using Maker = std::function<std::unique_ptr<Graph>()>;

  /// `key` is a hash of all that `make` depends on, or empty. `make` is called at most once.
  LazyGraph(std::string key, Sources sources, Maker make)
      : key(std::move(key)), sources(std::move(sources)), shared(std::make_shared<Shared>(Shared{std::move(make)})) {}
  /// Has no key.
  explicit LazyGraph(std::unique_ptr<Graph> graph) : shared(std::make_shared<Shared>(Shared{{}, std::move(graph)})) {}

  /// The last copy gives the graph itself, and the others a clone. Throws a `Diagnostic`.
  std::unique_ptr<Graph> take() && {
    std::shared_ptr<Shared> own = std::move(shared);
    if (!own->graph)
      own->graph = std::exchange(own->make, {})();
    return own.use_count() == 1 ? std::move(own->graph) : own->graph->clone();
  }
  /// Lets go of all that would have made the graph.
  void drop() && { shared.reset(); }

  std::string key;
  /// What the graph's locations point into, if it has a key.
  Sources sources;

private:
  struct Shared {
    Maker make;
    std::unique_ptr<Graph> graph;
  };

  std::shared_ptr<Shared> shared;
};

} // namespace gradus
