#include "ir/DerivedSchemas.h"

#include "ir/Diagnostic.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {

/// The text between the parentheses.
static StringRef argumentText(const Schema &schema) {
  return StringRef(schema.text).split('(').second.rsplit("->").first.rtrim().drop_back();
}

std::string inPlaceSchema(const Schema &schema) {
  StringRef special = schema.name;
  std::string name = special.consume_front("aten::__") ? "aten::__i" + special.str() : schema.name + "_";
  return gradus::format("{0}{1}{2}(Tensor(a!) {3}) -> Tensor(a!)", name, schema.overload.empty() ? "" : ".",
                        schema.overload, argumentText(schema).split(' ').second);
}

std::string outSchema(const Schema &schema) {
  StringRef arguments = argumentText(schema);
  if (arguments.contains("Layout"))
    arguments = arguments.split("ScalarType").first.rtrim(", ");
  SmallVector<std::string> outs, results;
  for (auto [index, result] : llvm::enumerate(schema.results)) {
    results.push_back(gradus::format("Tensor({0}!)", static_cast<char>('a' + index)));
    outs.push_back(results.back() + " " +
                   (!result.name.empty() ? result.name
                    : index              ? "out" + llvm::utostr(index)
                                         : "out"));
  }
  return gradus::format("{0}.{1}{2}out({3}{4}, {5}) -> {6}", schema.name, schema.overload,
                        schema.overload.empty() ? "" : "_", arguments, arguments.contains('*') ? "" : ", *",
                        llvm::join(outs, ", "),
                        results.size() == 1 ? results[0] : "(" + llvm::join(results, ", ") + ")");
}

} // namespace gradus
