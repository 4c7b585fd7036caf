#include "tools/common/PrecisionFlags.h"

#include "tools/common/Tool.h"

namespace gradus {
namespace {

namespace cl = llvm::cl;
using Level = MixedPrecisionOptions::Level;

cl::opt<DType> precisionFlag("precision", cl::cat(toolOptions()),
                             cl::desc("Mixed precision (default: fp32, but bf16 for the pass --mixed-precision)"),
                             cl::values(clEnumValN(DType::Float, "fp32", "Cast nothing"),
                                        clEnumValN(DType::BFloat16, "bf16", "Cast to bfloat16"),
                                        clEnumValN(DType::Half, "fp16", "Cast to float16")));
cl::opt<Level> levelFlag("precision-level", cl::init(Level::O1), cl::cat(toolOptions()),
                         cl::desc("What bf16 and fp16 cast"),
                         cl::values(clEnumValN(Level::O0, "O0", "Nothing"),
                                    clEnumValN(Level::O1, "O1", "By the cast table: mainly products (the default)"),
                                    clEnumValN(Level::O2, "O2", "All but norms and the loss"),
                                    clEnumValN(Level::O3, "O3", "All but the loss"),
                                    clEnumValN(Level::Auto, "auto", "O1 if this device gains from it, else O0")));
cl::list<std::string> keepFlags("keep-fp32", cl::value_desc("TEXT"), cl::cat(toolOptions()),
                                cl::desc("Keep in fp32 the nodes whose name or scope contains TEXT; may repeat "
                                         "(default: _loss_fn)"));

} // namespace

MixedPrecisionOptions precisionFromFlags(DType precision) {
  MixedPrecisionOptions options{.precision = precisionFlag.getNumOccurrences() ? precisionFlag : precision,
                                .level = levelFlag};
  if (!keepFlags.empty())
    options.keepFp32 = keepFlags;
  return options;
}

} // namespace gradus
