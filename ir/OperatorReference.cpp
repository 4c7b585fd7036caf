#include "ir/OperatorReference.h"

#include "ir/Operator.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

namespace gradus {
namespace {

constexpr StringRef Introduction = R"(# Operators

Every operator that Gradus runs. `gradus-opt --list-operators -o docs/operators.md` writes this page from the entries in
`ir/ops/`.

- A node's arguments are positional, and their types choose the overload. Trailing arguments with defaults may be left
  out.
- `Tensor(a!)` is written in place. A `Tensor(a)` result is a view of the argument that has the same mark.
- A *primitive* is what backends implement. A *function* stays one node until `--decompose`. Both take the arguments
  after `*` as attributes. `--specialize` expands all other operators into these.
- An operator has a gradient, and under mixed precision runs in its operands' type, unless its entry says otherwise.

)";

/// The overloads of one name that share their doc, and the forms derived from them.
using Entry = SmallVector<const Operator *>;
/// Sorted by name, then by doc.
using Family = std::map<std::pair<StringRef, StringRef>, Entry>;

StringRef describe(Autocast policy) {
  switch (policy) {
  case Autocast::Follow: return {};
  case Autocast::Lower: return "low precision under mixed precision";
  case Autocast::Fp32: return "fp32 under mixed precision";
  case Autocast::Widest: return "its widest operand's type under mixed precision";
  case Autocast::Norm: return "fp32 under mixed precision, unless the level lowers norms";
  case Autocast::Loss: return "fp32 at every level of mixed precision";
  }
  llvm_unreachable("every policy is listed");
}

std::string traitsOf(const Operator &op) {
  SmallVector<StringRef> traits;
  auto add = [&](bool holds, StringRef text) {
    if (holds)
      traits.push_back(text);
  };
  add(op.kind == Operator::Kind::Primitive, "primitive");
  add(op.kind == Operator::Kind::Function, "function");
  add(op.isRandom, "random");
  add(op.hasEffect, "kept even if its results are unused");
  add(op.differentiability == Differentiability::NotNeeded, "passes no gradient");
  add(op.differentiability == Differentiability::Forbidden, "asking for its gradient is an error");
  add(op.autocast != Autocast::Follow, describe(op.autocast));
  return llvm::join(traits, "; ");
}

void printEntry(StringRef name, const Entry &entry, raw_ostream &out) {
  out << "\n### `" << name << "`\n\n" << entry[0]->doc;
  if (std::string traits = traitsOf(*entry[0]); !traits.empty())
    out << " *(" << traits << ")*";
  out << "\n\n";
  for (const Operator *op : entry)
    out << "    " << op->schema.text << '\n';
}

/// The anchor that GitHub gives a heading.
std::string anchorOf(StringRef title) {
  std::string anchor;
  for (char c : title)
    if (llvm::isAlnum(c) || c == ' ' || c == '-' || c == '_')
      anchor += c == ' ' ? '-' : llvm::toLower(c);
  return anchor;
}

} // namespace

void printOperatorReference(raw_ostream &out) {
  llvm::MapVector<StringRef, Family> families;
  for (const Operator *op : allOperators()) {
    const Operator &origin = op->functional ? *op->functional : *op;
    families[origin.family][{origin.name(), origin.doc}].push_back(op);
  }
  out << Introduction << "Families:\n\n";
  for (const auto &[title, family] : families)
    out << "- [" << title << "](#" << anchorOf(title) << ")\n";
  for (const auto &[title, family] : families) {
    out << "\n## " << title << '\n';
    for (const auto &[key, entry] : family)
      printEntry(key.first, entry, out);
  }
}

} // namespace gradus
