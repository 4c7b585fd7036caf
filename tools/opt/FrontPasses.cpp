#include "tools/common/PrecisionFlags.h"
#include "tools/opt/PassTable.h"

namespace gradus {

void addFrontPasses(PassTable &table) {
  table.push_back({"specialize", "Fix types and sizes, fold what constants decide, and remove mutation",
                   PassEntry::Needs::CurrentVersion,
                   [](Graph &graph, const Bindings &bindings) { return specialize(graph, bindings); }});
  table.push_back({"mixed-precision", "Specialize, casting operands to --precision as the cast table says",
                   PassEntry::Needs::CurrentVersion, [](Graph &graph, const Bindings &bindings) {
                     return mixedPrecision(graph, bindings, precisionFromFlags(DType::BFloat16));
                   }});
}

} // namespace gradus
