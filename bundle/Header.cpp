#include "bundle/Header.h"

#include "ir/Diagnostic.h"
#include "train/files/TensorFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace gradus {
namespace {

/// The structures and statuses are those of `bundle/runtime/Trainer.h` and `Interface.cpp`. `@WORD@` is replaced.
constexpr StringRef Form =
    R"(/* A training step for @PROCESSOR@, made by gradus-bundle. Link its object file with -lm -pthread. */
#ifndef GRADUS_BUNDLE_OF_@NAME@
#define GRADUS_BUNDLE_OF_@NAME@

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef GRADUS_BUNDLE_TYPES
#define GRADUS_BUNDLE_TYPES
typedef enum gradus_bundle_status {
  GRADUS_BUNDLE_OK,
  GRADUS_BUNDLE_ERROR,   /* Nothing has changed. */
  GRADUS_BUNDLE_DIVERGED /* The step was taken, and the run cannot go on. */
} gradus_bundle_status;

typedef struct gradus_bundle_tensor {
  const char *name;
  const char *dtype; /* As in safetensors: "F32", "BF16", "I64". */
  const int64_t *sizes;
  int rank;
  int is_step_state; /* 0 for a parameter or a buffer; 1 for a moment, a counter and the like. */
  size_t bytes;
} gradus_bundle_tensor;
#endif

/* A model with its optimizer, memory and threads. One thread at a time may use a trainer. Trainers share nothing. */
typedef struct @NAME@_trainer @NAME@_trainer;

/* Dense, row-major arrays, which a call only reads, and does not keep. */
typedef struct @NAME@_batch {
  int64_t rows; /* @ROWS@ */
@INPUTS@} @NAME@_batch;

typedef struct @NAME@_report {
  double loss; /* Of this batch, unscaled. */
  double learning_rate;
  double loss_scale;
  int64_t step; /* The updates so far, taken or skipped. */
  int64_t skipped;
@METRICS@} @NAME@_report;

/* Uses at most `threads` threads, or for 0 all usable cores, but never more than @THREADS@. Gives NULL on failure, and then
   the reason in `*error`, unless `error` is NULL. */
@NAME@_trainer *@NAME@_create(int threads, const char **error);
void @NAME@_destroy(@NAME@_trainer *trainer);
/* The reason for the last status that was not GRADUS_BUNDLE_OK. */
const char *@NAME@_error(const @NAME@_trainer *trainer);

/* Trains on a batch@ACCUMULATION@. `report` may be NULL. */
gradus_bundle_status @NAME@_step(@NAME@_trainer *trainer, const @NAME@_batch *batch, @NAME@_report *report);
/* The loss and the metrics in evaluation mode. Changes nothing. */
gradus_bundle_status @NAME@_evaluate(@NAME@_trainer *trainer, const @NAME@_batch *batch, @NAME@_report *report);

/* The tensors:
@TENSORS@*/
enum { @NAME@_tensor_count = @COUNT@ };
gradus_bundle_status @NAME@_tensor(int index, gradus_bundle_tensor *description);
/* Copy a tensor's elements in row-major order. `bytes` must be its size. */
gradus_bundle_status @NAME@_read(@NAME@_trainer *trainer, const char *name, void *to, size_t bytes);
gradus_bundle_status @NAME@_write(@NAME@_trainer *trainer, const char *name, const void *from, size_t bytes);

/* Replaces the tensors that a safetensors file has, all or none. */
gradus_bundle_status @NAME@_load(@NAME@_trainer *trainer, const char *path);
/* Writes the parameters and buffers as safetensors, whole or not at all. */
gradus_bundle_status @NAME@_save(@NAME@_trainer *trainer, const char *path);
/* The same with the step's state, so that a trainer that loads it goes on bit for bit. */
gradus_bundle_status @NAME@_save_state(@NAME@_trainer *trainer, const char *path);

#ifdef __cplusplus
}
#endif

#endif
)";

/// A user's name, with nothing that could end a comment, join lines or make a trigraph.
std::string forComment(StringRef text) {
  std::string safe;
  for (char character : text)
    if (llvm::isPrint(character) && !StringRef("*?\\\"").contains(character))
      safe += character;
    else
      safe += "\\x" + llvm::toHex(StringRef(&character, 1));
  return '"' + safe + '"';
}

std::string describe(StringRef name, const Type &type) {
  auto spell = [](int64_t size) { return size == Dynamic ? "rows" : std::to_string(size); };
  return gradus::format("{0}: {1} [{2}]", forComment(name), safetensorsName(type.dtype()),
                        llvm::join(llvm::map_range(type.sizes(), spell), ", "));
}

StringRef cTypeOf(DType dtype) {
  switch (dtype) {
  case DType::Bool:
  case DType::Byte: return "uint8_t";
  case DType::Char: return "int8_t";
  case DType::Short: return "int16_t";
  case DType::Int: return "int32_t";
  case DType::Long: return "int64_t";
  case DType::Half:
  case DType::BFloat16: return "uint16_t";
  case DType::Float: return "float";
  case DType::Double: return "double";
  }
  llvm_unreachable("every element type is listed");
}

/// The prefix keeps it off keywords and macros.
std::string memberFor(StringRef prefix, StringRef name, llvm::StringSet<> &taken) {
  std::string member = prefix.str() + toIdentifier(name);
  while (!taken.insert(member).second)
    member += gradus::format("_{0}", taken.size());
  return member;
}

} // namespace

std::string toIdentifier(StringRef text) {
  std::string identifier = text.str();
  std::ranges::replace_if(identifier, std::not_fn(llvm::isAlnum), '_');
  return identifier;
}

std::string listSizes(ArrayRef<int64_t> sizes) {
  std::string text;
  for (auto [index, size] : llvm::enumerate(sizes))
    text += (index == 0 ? "" : index + 1 < sizes.size() ? ", " : " or ") + std::to_string(size);
  return sizes.empty() ? "no size" : text;
}

void Header::print(raw_ostream &out) const {
  llvm::StringMap<std::string> words = {
      {"NAME", name},
      {"PROCESSOR", processor},
      {"THREADS", std::to_string(threads)},
      {"COUNT", std::to_string(tensors.size())},
      {"ROWS",
       gradus::format("For a step {0}; for an evaluation {1}.", listSizes(stepSizes), listSizes(evaluationSizes))},
      {"ACCUMULATION", microBatches > 1 ? gradus::format("; {0} calls make one update", microBatches) : ""}};
  llvm::StringSet<> members;
  for (const auto &[input, type] : inputs)
    words["INPUTS"] += gradus::format("  const {0} *{1}; /* {2} */\n", cTypeOf(type.dtype()),
                                      memberFor("in_", input, members), describe(input, type));
  for (const std::string &metric : metrics)
    words["METRICS"] +=
        gradus::format("  double {0}; /* {1} */\n", memberFor("out_", metric, members), forComment(metric));
  for (const auto &[tensor, type] : tensors)
    words["TENSORS"] += "   " + describe(tensor, type) + "\n";

  bool isWord = false;
  for (StringRef piece : llvm::split(Form, '@'))
    out << (std::exchange(isWord, !isWord) ? StringRef(words[piece]) : piece);
}

} // namespace gradus
