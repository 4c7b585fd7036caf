#pragma once

#include "passes/Specialize.h"
#include "passes/specialize/Tensors.h"

#include "llvm/ADT/StringSet.h"

namespace gradus {

/// `image` for `image.1`.
StringRef withoutSuffix(StringRef name);

} // namespace gradus

namespace gradus::partial {

/// Looks up what the graph's inputs and its module's attributes stand for, and makes the inputs of the new body.
class Inputs {
public:
  Inputs(const Graph &graph, const Bindings &bindings, Builder &builder, Heap &heap, Tensors &tensors);

  Item bind(const Value &input);
  /// `name` is dotted, as in a `state_dict`.
  Item attribute(const std::string &name, const Type &type);
  void setAttribute(const std::string &name, const Item &value);
  Val randomKey();

  /// Records a `gradus::write` of the user's graph.
  void addWrite(const Item &target, Val value);
  /// Appends a `gradus::write` for each input that has changed.
  void emitWrites();
  void checkEverySettingIsRead() const;

private:
  struct Input {
    Value *value;
    TensorObject *tensor;
  };
  struct Write {
    Value *target;
    Val value;
    Builder::Cursor cursor;
  };

  void survey(const Block &block, llvm::DenseMap<const Value *, std::string> &modules);
  Item lookUp(const std::string &name, const Type &type, bool isAttribute);
  Item tensorNamed(const std::string &name, const Type &type);
  Item sequenceNamed(const std::string &name, const Type &type, bool isAttribute);
  Item recurrentWeights(StringRef module);
  const std::string *settingFor(StringRef name);
  Item parseSetting(StringRef name, StringRef text, const Type &type);
  [[noreturn]] void failOnMissingTensor(StringRef name) const;

  const Bindings &bindings;
  Builder &builder;
  Heap &heap;
  Tensors &tensors;
  Block &body;
  std::vector<Input> inputs;
  llvm::StringMap<size_t> positions;
  llvm::StringMap<Cell *> attributes;
  std::vector<std::string> assignedAttributes;
  std::vector<Write> writes;
  /// What the graph could read, in branches that are not taken too.
  std::vector<std::string> wantedTensors;
  llvm::StringSet<> wantedSettings;
};

} // namespace gradus::partial
