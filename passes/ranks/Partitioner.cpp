#include "passes/ranks/Partitioner.h"

#include "passes/ranks/Shares.h"
#include "passes/ranks/Terms.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

#include <unordered_map>

namespace gradus {
namespace {

/// Bounds the recursion into a value's operands.
constexpr int MaxDepth = 300;

/// What a rank has of a value. It is computed in one form; the others are made when asked for, right after that one.
struct Forms {
  /// Set if it is computed as a share, which is then the first.
  std::optional<Split> split;
  SmallVector<std::pair<Split, Val>, 1> shares;
  /// The ranks' terms add up to the value. They are never 16-bit floats.
  Val term;
  Val whole;
};

Type termType(const Type &type) { return Type::tensor(computeType(type.dtype()), type.sizes()); }

int64_t elementsOf(const Value &value) { return value.type.isStatic() ? product(value.type.sizes()) : MaxElements; }

SmallVector<const Value *> inputsNamed(const Block &body, ArrayRef<std::string> names) {
  llvm::StringSet<> wanted;
  wanted.insert(names.begin(), names.end());
  SmallVector<const Value *> found;
  llvm::copy_if(body.inputs(), std::back_inserter(found), [&](Value *input) { return wanted.contains(input->name); });
  return found;
}

int64_t commonRows(ArrayRef<const Value *> batch) {
  for (const Value *input : batch)
    if (!input->type.isStatic() || input->type.rank() == 0 || input->type.sizes()[0] != batch[0]->type.sizes()[0])
      throw Diagnostic(input->location, gradus::format("%{0} is {1}, but the inputs of a batch need static sizes and "
                                                       "equally many rows",
                                                       input->name, input->type));
  return batch.empty() ? 1 : batch[0]->type.sizes()[0];
}

class Partitioner {
public:
  Partitioner(const Block &source, const SharingOptions &options)
      : source(source), body(std::make_unique<Block>(source.graph())), builder(*body), ranks(options.ranks),
        batch(inputsNamed(source, options.batch)), sums(inputsNamed(source, options.terms)), rows(commonRows(batch)),
        rules(rows), termRules(sums) {}

  std::unique_ptr<Block> run() {
    for (const Value *input : source.inputs())
      body->addInput(input->type, input->name)->location = input->location;
    builder.cursor.location = body->terminator().location = source.terminator().location;
    shares.emplace(builder[body->addInput(Type::tensor(DType::Long, {}), RankName.str())], ranks,
                   std::max<int64_t>(rows, 1));
    lastCommon = &body->nodes().back();
    for (auto [input, own] : llvm::zip(source.inputs(), body->inputs()))
      forms[input] = {.whole = builder[own]};
    for (const Value *sum : sums)
      forms[sum] = {.term = builder[body->inputs()[sum->index()]]};
    // Every rank has all of a batch of one row.
    for (const Value *input : rows > 1 ? ArrayRef(batch) : std::nullopt) {
      Value *own = body->inputs()[input->index()];
      own->type = shares->typeOf(input->type, {});
      define(*input, own, Split());
    }
    visitNodes(source);
    for (const Value *result : source.results())
      body->terminator().addInput(whole(*result).value());
    return std::move(body);
  }

private:
  void define(const Value &value, Value *own, std::optional<Split> split) {
    forms[&value] = split ? Forms{split, {{*split, builder[own]}}} : Forms{.whole = builder[own]};
  }

  void define(const Node &node, const Node &own, std::optional<Split> split) {
    for (auto [output, ownOutput] : llvm::zip_equal(node.outputs(), own.outputs()))
      define(*output, ownOutput, split);
  }

  Type typeOf(const Value &value, std::optional<Split> split) const {
    return split ? shares->typeOf(value.type, *split) : value.type;
  }

  /// Builds right after `anchor`, where all readers of its value see the result.
  Val buildAfter(Val anchor, function_ref<Val()> build) {
    llvm::SaveAndRestore saved(builder.cursor);
    Block &block = *anchor.value()->block();
    Node *previous = anchor.value()->node();
    if (!previous && &block == body.get())
      previous = lastCommon;
    auto next = previous ? std::next(previous->getIterator()) : block.nodes().begin();
    builder.cursor.block = &block;
    builder.cursor.before = next == block.nodes().end() ? nullptr : &*next;
    if (const Node *origin = anchor.value()->node()) {
      builder.cursor.location = origin->location;
      builder.cursor.scope = origin->scope;
    }
    return build();
  }

  /// Applies a node to other operands, in the block at the cursor.
  Node &copy(const Node &node, const Vals &operands) {
    ValueMap map;
    for (auto [input, operand] : llvm::zip_equal(node.inputs(), operands))
      map[input] = operand.value();
    Node &copied = builder.cursor.block->insertCopy(node, map, builder.cursor.before);
    // One value may be two operands, in different forms.
    copied.setInputs(llvm::map_to_vector(operands, [](Val operand) { return operand.value(); }));
    return copied;
  }

  Val formOf(const Value &value, std::optional<Split> split) { return split ? share(value, *split) : whole(value); }

  Vals operandsOf(const Node &node, OperandSplits splits = {}) {
    splits.resize(node.inputs().size());
    Vals operands;
    for (auto [input, split] : llvm::zip(node.inputs(), splits))
      operands.push_back(formOf(*input, split));
    return operands;
  }

  /// Applies a node to a rank's own rows.
  Node &copyShare(const Node &node, const Vals &operands, Split split) {
    Node &own = copy(node, operands);
    for (Value *output : own.outputs())
      output->type = shares->typeOf(output->type, split);
    if (node.primitive() == Primitive::Reshape || node.primitive() == Primitive::Expand) {
      Literal::Sequence sizes = *node.attribute("sizes")->sequence();
      sizes.items[split.axis] = Scalar(own.output()->type.sizes()[split.axis]);
      own.setAttribute("sizes", std::move(sizes));
    }
    bool isRange = node.primitive() == Primitive::Slice || node.primitive() == Primitive::Pad;
    if (isRange && node.intAttribute("axis") == split.axis)
      for (StringRef key : {"start", "size"})
        own.setAttribute(key, Scalar(shares->scaled(node.intAttribute(key))));
    return own;
  }

  Val whole(const Value &value) {
    Forms &own = forms.at(&value);
    if (own.whole)
      return own.whole;
    if (own.term)
      return own.whole = buildAfter(
                 own.term, [&] { return convert(shares->combine(own.term, Combine::Add), value.type.dtype()); });
    llvm::SaveAndRestore deeper(depth, depth + 1);
    Val part = own.shares[0].second;
    // What a view repeats is sent once.
    bool repeats = value.primitive() == Primitive::Expand || value.primitive() == Primitive::Window ||
                   value.primitive() == Primitive::Reshape || value.primitive() == Primitive::Permute;
    return own.whole = buildAfter(part, [&] {
             return repeats && depth < MaxDepth ? builder[copy(*value.node(), operandsOf(*value.node())).output()]
                                                : shares->gather(part, *own.split);
           });
  }

  /// A value that all ranks could compute whole, such as a dropout mask, is computed for a rank's own rows only.
  Val share(const Value &value, Split split) {
    Forms &own = forms.at(&value);
    for (auto [known, part] : own.shares)
      if (known == split)
        return part;
    llvm::SaveAndRestore deeper(depth, depth + 1);
    const Node *node = own.split || own.term || depth > MaxDepth ? nullptr : value.node();
    Val all = whole(value);
    Val part = buildAfter(all, [&] {
      if (value.primitive() == Primitive::Iota)
        return shares->indices(value.type.sizes()[0], split);
      std::optional<OperandSplits> splits = node ? rules.ofOperands(*node, split) : std::nullopt;
      return splits ? builder[copyShare(*node, operandsOf(*node, *splits), split).output(value.index())]
                    : shares->cut(all, split);
    });
    return own.shares.emplace_back(split, part).second;
  }

  Val term(const Value &value) {
    if (Val own = forms.at(&value).term)
      return own;
    Val all = widen(whole(value));
    return all.splat() == Scalar(0.0) ? all : shares->asTerm(all);
  }

  void visitNodes(const Block &block) {
    for (const Node &node : block.nodes()) {
      builder.cursor.location = node.location;
      builder.cursor.scope = node.scope;
      if (!node.blocks().empty())
        visitControlFlow(node);
      else if (node.outputs().empty())
        visitEffect(node);
      else if (!visitRows(node) && !visitTerms(node))
        define(node, copy(node, operandsOf(node)), std::nullopt);
    }
  }

  /// A write or a marker.
  void visitEffect(const Node &node) {
    const Value *target = node.input(0);
    bool isWrite = node.primitive() == Primitive::Write;
    if (isWrite && llvm::is_contained(batch, target))
      return;
    if (target->node() || !forms.at(target).term) {
      copy(node, operandsOf(node));
      return;
    }
    Vals operands = {term(*target)};
    for (const Value *input : node.inputs().drop_front())
      operands.push_back(term(*input));
    copy(node, operands);
  }

  /// Computes a node from the shares of its operands, if it has any and that is possible.
  bool visitRows(const Node &node) {
    for (auto [index, input] : llvm::enumerate(node.inputs())) {
      const Forms &own = forms.at(input);
      if (!own.split)
        continue;
      if (node.primitive() == Primitive::Size && node.intAttribute("axis") != own.split->axis) {
        define(node, copy(node, {own.shares[0].second}), std::nullopt);
        return true;
      }
      if (std::optional<Split> result = rules.ofResult(node, index, *own.split)) {
        Vals operands = operandsOf(node, *rules.ofOperands(node, *result));
        define(node, copyShare(node, operands, *result), result);
        return true;
      }
      if (std::optional<OperandSplits> splits = rules.ofTerms(node, index, *own.split); splits && !isSparse(node)) {
        combineRows(node, *splits, *own.split);
        return true;
      }
    }
    return false;
  }

  /// Whether a node scatters so few rows that gathering them is less traffic than adding up tables.
  bool isSparse(const Node &node) const {
    return node.primitive() == Primitive::Scatter && !termRules.isAccumulated(node) &&
           elementsOf(*node.input(2)) <= elementsOf(*node.input(0));
  }

  void combineRows(const Node &node, const OperandSplits &splits, Split split) {
    const Value &result = *node.output();
    if (node.primitive() == Primitive::Reduce) {
      Combine how = combineOf(node);
      Val own = shares->withoutRepeats(share(*node.input(0), split), split, identityOf(how, result.type.dtype()));
      own = reduce(widen(own), node.intsAttribute("axes"), how);
      forms[&result] = how == Combine::Add && isFloating(own.dtype())
                           ? Forms{.term = own}
                           : Forms{.whole = convert(shares->combine(own, how), result.type.dtype())};
      return;
    }
    Vals operands;
    if (node.primitive() == Primitive::Scatter) {
      operands = {term(*node.input(0)), share(*node.input(1), split), widen(share(*node.input(2), split))};
      operands[2] = shares->withoutRepeats(operands[2], split, 0);
    } else {
      operands = operandsOf(node, splits);
      bool masksFirst = !splits[1] || (splits[0] && elementsOf(*node.input(0)) < elementsOf(*node.input(1)));
      Val &masked = operands[masksFirst ? 0 : 1];
      masked = shares->withoutRepeats(masked, split, 0);
    }
    defineTerm(node, operands);
  }

  void defineTerm(const Node &node, const Vals &operands) {
    const Value &result = *node.output();
    Val own = operands[0];
    if (node.primitive() == Primitive::Convert) {
      own = convert(own, computeType(result.type.dtype()));
    } else {
      own = builder[copy(node, operands).output()];
      own.value()->type = termType(result.type);
    }
    forms[&result] = isFloating(own.dtype())
                         ? Forms{.term = own}
                         : Forms{.whole = convert(shares->combine(own, Combine::Add), result.type.dtype())};
  }

  bool visitTerms(const Node &node) {
    auto isTerm = llvm::map_to_vector(node.inputs(), [&](Value *input) { return bool(forms.at(input).term); });
    std::optional<SmallVector<bool>> taken = termRules.operandsTaken(node, isTerm);
    if (!taken)
      return false;
    Vals operands;
    for (auto [input, isTaken] : llvm::zip(node.inputs(), *taken))
      operands.push_back(isTaken ? term(*input) : widen(whole(*input)));
    defineTerm(node, operands);
    return true;
  }

  /// Conditions and trip counts are whole, so all ranks go the same way. The node is built again as long as its blocks
  /// show more of its results to be shares.
  void visitControlFlow(const Node &node) {
    OperandSplits &splits = resultSplits[&node];
    splits.resize(node.outputs().size());
    for (OperandSplits assumed = splits;; assumed = splits) {
      bool isLoop = node.primitive() == Primitive::Loop;
      OperandSplits ofOperands(isLoop ? 2 : 1);
      if (isLoop)
        ofOperands.append(assumed);
      Vals operands = operandsOf(node, ofOperands);
      Node &own = builder.insert(node.primitive());
      for (Val operand : operands)
        own.addInput(operand.value());
      for (const Block *block : node.blocks())
        visitBlock(*block, own.addBlock(), assumed, splits);
      for (auto [initial, output, split] : llvm::zip(node.inputs().drop_front(isLoop ? 2 : 1), node.outputs(), splits))
        learn(split, *initial, *output);
      if (splits == assumed) {
        for (auto [output, split] : llvm::zip(node.outputs(), splits))
          define(*output, own.addOutput(typeOf(*output, split)), split);
        return;
      }
      own.erase();
    }
  }

  void learn(std::optional<Split> &split, const Value &yielded, const Value &output) const {
    std::optional<Split> found = forms.at(&yielded).split;
    if (!split && found && rules.fits(output.type, *found))
      split = found;
  }

  void visitBlock(const Block &block, Block &own, const OperandSplits &assumed, OperandSplits &learnt) {
    llvm::SaveAndRestore saved(builder.cursor);
    builder.cursor.block = &own;
    builder.cursor.before = nullptr;
    // A loop's body starts with the trip and yields the condition, before the carried values.
    size_t controls = block.results().size() - assumed.size();
    OperandSplits splits(controls);
    splits.append(assumed);
    for (auto [input, split] : llvm::zip(block.inputs(), splits))
      define(*input, own.addInput(typeOf(*input, split), input->name), split);
    visitNodes(block);
    for (auto [result, split] : llvm::zip(block.results(), splits))
      own.terminator().addInput(formOf(*result, split).value());
    for (auto [result, output, split] :
         llvm::zip(block.results().drop_front(controls), block.parent()->outputs(), learnt))
      learn(split, *result, *output);
  }

  const Block &source;
  std::unique_ptr<Block> body;
  Builder builder;
  int64_t ranks;
  SmallVector<const Value *> batch, sums;
  int64_t rows;
  SplitRules rules;
  TermRules termRules;
  std::optional<Shares> shares;
  /// The last node of what `shares` has built beforehand.
  Node *lastCommon = nullptr;
  // References into these stay valid.
  std::unordered_map<const Value *, Forms> forms;
  std::unordered_map<const Node *, OperandSplits> resultSplits;
  int depth = 0;
};

} // namespace

std::unique_ptr<Block> partition(const Block &body, const SharingOptions &options) {
  return Partitioner(body, options).run();
}

} // namespace gradus
