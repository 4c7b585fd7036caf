#pragma once

#include "ir/Parser.h"
#include "ir/Printer.h"

namespace gradus::test {

inline std::string textOf(const Graph &graph) {
  std::string text;
  llvm::raw_string_ostream out(text);
  print(graph, out);
  return text;
}

/// The graph that a graph's text stands for. Throws unless that prints as the same text.
inline std::unique_ptr<Graph> throughText(const Graph &graph) {
  std::string text = textOf(graph);
  std::unique_ptr<Graph> parsed = throwIf(readGraph("printed.ir", text));
  if (std::string again = textOf(*parsed); again != text)
    throw Diagnostic({}, "printing and parsing changes the graph\n" + text + "into\n" + again);
  return parsed;
}

} // namespace gradus::test
