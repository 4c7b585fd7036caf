#pragma once

#include "base.hpp"

#include <functional>
#include <optional>

namespace gradus::api {

/// A parsed and verified graph. It never changes, so copies are cheap and any thread may use one.
class GRADUS_API Graph {
public:
  /// `opVersion` is the operator version of a text with no `version` line.
  static Graph load(const std::string &path, std::optional<int64_t> opVersion = {});
  /// `name` is what errors call the text.
  static Graph parse(std::string text, std::string name = "<graph>", std::optional<int64_t> opVersion = {});

  /// As `gradus-opt` prints it.
  std::string text() const;

  struct Impl;
  std::shared_ptr<const Impl> impl;
};

/// The schema of each operator that a graph may use, in PyTorch's spelling.
GRADUS_API std::vector<std::string> operatorSchemas();

/// Runs a graph once, as `gradus-run` does, and gives the tensors of its outputs file: `output.0` and so on, the inputs
/// that it changed, and `grad.NAME`. `runSeconds` gets the duration of each further run that `repeat` asks for.
GRADUS_API std::vector<Tensor> run(const Graph &graph, std::span<const TensorView> inputs, const Options &options = {},
                                   std::vector<double> *runSeconds = nullptr);

/// An operation, and a value that one reads or defines. Both are valid until the pass that was given them returns.
struct Node;
struct Value;

/// What a pass walks and edits a graph with.
class GRADUS_API Editor {
public:
  /// In order, in nested blocks too, and with each block's `prim::Return`, whose inputs are its results.
  std::vector<Node *> nodes() const;
  std::vector<Value *> graphInputs() const;

  /// Such as `aten::relu`.
  std::string kind(const Node *node) const;
  /// The module that the node came from.
  std::string scope(const Node *node) const;
  /// As the graph's text spells it, such as `0.5` for the `value` of a `prim::Constant`.
  std::optional<std::string> attribute(const Node *node, std::string_view name) const;
  std::vector<Value *> inputs(const Node *node) const;
  std::vector<Value *> outputs(const Node *node) const;

  /// Without the `%`.
  std::string name(const Value *value) const;
  /// As the graph's text spells it.
  std::string type(const Value *value) const;
  /// Null for an input of the graph or of a block.
  Node *definer(const Value *value) const;
  /// A node for each use, in no particular order.
  std::vector<Node *> users(const Value *value) const;

  /// Copies the nodes of `body` in front of `before`, with `arguments` for its inputs, and gives its results.
  std::vector<Value *> insert(Node *before, const Graph &body, std::span<Value *const> arguments);
  /// Puts `body` in the place of a node: it takes the node's inputs, and its results stand for the outputs.
  void replace(Node *node, const Graph &body);
  void setInput(Node *node, size_t index, Value *value);
  void replaceUses(Value *value, Value *replacement);
  /// The node's outputs must have no uses.
  void erase(Node *node);

  struct Impl;
  Impl &impl;
};

/// Runs passes by name: those of `gradus-opt`, and your own. What is added to one pipeline changes no other.
class GRADUS_API Pipeline {
public:
  explicit Pipeline(const Options &options = {});
  Pipeline(Pipeline &&) noexcept;
  Pipeline &operator=(Pipeline &&) noexcept;
  ~Pipeline();

  /// Adds the upgraders in a text of the form that `docs/upgraders.md` gives.
  void addUpgraders(std::string text, std::string name = "<upgraders>");
  /// The pass gets a graph of the current version, which is verified after it. It fails by throwing.
  void addPass(std::string name, std::function<void(Editor &)> pass);
  std::vector<std::string> passNames() const;

  /// Runs the passes in order on a copy.
  Graph run(const Graph &graph, std::span<const std::string> passes) const;

private:
  struct Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace gradus::api
