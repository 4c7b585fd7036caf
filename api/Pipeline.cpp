#include "train/pipeline/Pipeline.h"

#include "api/Editor.h"

namespace gradus::api {

struct Pipeline::Impl : gradus::Pipeline {
  using Pipeline::Pipeline;
};

template <class Impl> static Impl &open(const std::unique_ptr<Impl> &impl) {
  if (!impl)
    throwIf(error("this pipeline has been moved from"));
  return *impl;
}

Pipeline::Pipeline(const Options &options) : impl(enter([&] { return std::make_unique<Impl>(options); })) {}
Pipeline::Pipeline(Pipeline &&) noexcept = default;
Pipeline &Pipeline::operator=(Pipeline &&) noexcept = default;
Pipeline::~Pipeline() = default;

void Pipeline::addUpgraders(std::string text, std::string name) {
  enter([&] { throwIf(open(impl).upgraders.add({std::move(name), std::move(text)})); });
}

void Pipeline::addPass(std::string name, std::function<void(Editor &)> pass) {
  enter([&] {
    if (open(impl).find(name))
      throwIf(error("there already is a pass named '{0}'", name));
    if (!pass)
      throwIf(error("the pass '{0}' has no function", name));
    auto run = [name, pass = std::move(pass)](gradus::Graph &graph, const PassContext &) {
      return guarded([&] { runUserPass(graph, name, pass); });
    };
    impl->passes.push_back({name, "", PassEntry::Needs::CurrentVersion, run, /*leavesSpecialized=*/false});
  });
}

std::vector<std::string> Pipeline::passNames() const {
  return enter([&] {
    std::vector<std::string> names;
    for (const PassEntry &entry : open(impl).passes)
      names.push_back(entry.name);
    return names;
  });
}

Graph Pipeline::run(const Graph &graph, std::span<const std::string> passes) const {
  return enter([&] {
    const Graph::Impl &contents = contentsOf(graph);
    std::unique_ptr<gradus::Graph> copy = contents.graph->clone();
    PassRunner runner;
    open(impl).run(*copy, {passes.data(), passes.size()}, runner);
    bool isEdited = contents.isEdited || llvm::any_of(passes, [](StringRef name) { return name != "upgrade"; });
    return Graph{std::make_shared<const Graph::Impl>(Graph::Impl{std::move(copy), contents.opVersion, isEdited})};
  });
}

} // namespace gradus::api
