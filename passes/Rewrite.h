#pragma once

#include "ir/Builder.h"

namespace gradus {

/// Looks at one node, with a builder placed before it, and gives the values that replace its outputs, or nothing. Only
/// nodes that no rule has replaced come before it. What a rule builds and then does not use is left as dead code.
class RewriteRule {
public:
  template <std::invocable<Builder &, Node &> F> RewriteRule(F rule) : rule(std::move(rule)) {}
  /// A rule for nodes that have one output: `std::optional<Val> skipWidening(Val result)`.
  template <std::invocable<Val> F>
  RewriteRule(F onResult)
      : rule([onResult](Builder &builder, Node &node) -> std::optional<Vals> {
          std::optional<Val> replacement = node.outputs().size() == 1 ? onResult(builder[node.output()]) : std::nullopt;
          return replacement ? std::optional(Vals{*replacement}) : std::nullopt;
        }) {}

  std::optional<Vals> operator()(Builder &builder, Node &node) const { return rule(builder, node); }

private:
  std::function<std::optional<Vals>(Builder &, Node &)> rule;
};

/// Offers each node of a specialized block to the rules, in order, and erases it once one gives a replacement. The new
/// nodes are offered in their turn, so a rule must make progress; they inherit the location, the scope and the results'
/// names. The blocks of a node that stays are rewritten next. Gives whether anything changed. Throws a `Diagnostic`.
bool rewrite(Block &block, ArrayRef<RewriteRule> rules);
Error rewrite(Graph &graph, ArrayRef<RewriteRule> rules);

/// Moves the nodes of a block that has no inputs to before the node that owns it, and gives the block's results: a
/// replacement for that node.
Vals inlineBlock(Builder &builder, Block &block);

/// `values` as `Val`s.
Vals valsOf(Builder &builder, ArrayRef<Value *> values);

} // namespace gradus
