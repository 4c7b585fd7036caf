#include "train/options/PrecisionFlags.h"
#include "train/pipeline/PassTable.h"

namespace gradus {

void addFrontPasses(PassTable &table) {
  table.push_back({"specialize", "Fix types and sizes, fold what constants decide, and remove mutation",
                   PassEntry::Needs::CurrentVersion,
                   [](Graph &graph, const PassContext &context) { return specialize(graph, context.bindings); }});
  table.push_back({"mixed-precision", "Specialize, casting operands to --precision as the cast table says",
                   PassEntry::Needs::CurrentVersion, [](Graph &graph, const PassContext &context) {
                     return mixedPrecision(graph, context.bindings, readPrecision(context.flags, DType::BFloat16));
                   }});
}

} // namespace gradus
