// The functions that a bundle's header declares. `ObjectFile.cpp` gives them the bundle's name, and defines the three
// constants.

#include "bundle/runtime/Files.h"
#include "bundle/runtime/Processor.h"
#include "bundle/runtime/Trainer.h"

// NOLINTBEGIN(readability-identifier-naming): these are C's names.
namespace gradus::runtime {

extern "C" const Image bundleImage;
extern "C" const std::byte bundleTables[];
extern "C" const Kernel bundleKernels[];

struct TensorInfo {
  const char *name;
  const char *dtype;
  const int64_t *sizes;
  int rank;
  int isStepState;
  size_t bytes;
};

static Status statusOf(bool hasSucceeded) { return hasSucceeded ? Ok : Failed; }

/// Whether a call has its trainer, and the argument that is named `what`.
static bool isGiven(Trainer *trainer, const void *argument, const char *what) {
  return trainer && (argument || trainer->state.error.set("error: the %s is null", what));
}

static const NamedTensor *tensorFor(Trainer *trainer, const char *name, const void *elements, size_t bytes) {
  if (!isGiven(trainer, name, "name") || (bytes && !isGiven(trainer, elements, "buffer")))
    return nullptr;
  const NamedTensor *tensor = trainer->state.find({name, static_cast<int64_t>(strlen(name))});
  if (!tensor)
    trainer->state.error.set("error: the bundle has no tensor '%s'", name);
  else if (tensor->bytes() != bytes)
    trainer->state.error.set("error: '%s' has %zu bytes, but the buffer has %zu", name,
                             static_cast<size_t>(tensor->bytes()), bytes);
  else
    return tensor;
  return nullptr;
}

extern "C" {

void entry_destroy(Trainer *trainer) {
  if (trainer)
    trainer->~Trainer();
  free(trainer);
}

Trainer *entry_create(int threads, const char **error) {
  Trainer *trainer = nullptr;
  const char *refusal =
      threads < 0 ? "error: the number of threads is negative" : refuseProcessor({bundleTables}, bundleImage.features);
  if (!refusal) {
    if (void *memory = aligned_alloc(alignof(Trainer), sizeof(Trainer)))
      trainer = new (memory) Trainer(bundleImage, {bundleTables}, bundleKernels);
    refusal = trainer ? trainer->start(threads) : "error: out of memory";
  }
  if (error)
    *error = refusal;
  if (!refusal)
    return trainer;
  entry_destroy(trainer);
  return nullptr;
}

const char *entry_error(const Trainer *trainer) {
  return trainer ? trainer->state.error.text() : "error: the trainer is null";
}

Status entry_step(Trainer *trainer, const Batch *batch, Report *report) {
  return isGiven(trainer, batch, "batch") ? trainer->step(*batch, report) : Failed;
}

Status entry_evaluate(Trainer *trainer, const Batch *batch, Report *report) {
  return isGiven(trainer, batch, "batch") ? trainer->evaluate(*batch, report) : Failed;
}

Status entry_tensor(int index, TensorInfo *info) {
  if (index < 0 || index >= bundleImage.tensors.size || !info)
    return Failed;
  Tables tables{bundleTables};
  const NamedTensor &tensor = tables[bundleImage.tensors][index];
  *info = {tables[tensor.name].data,  tables[tensor.spelledType].data,
           tables[tensor.sizes].data, static_cast<int>(tensor.sizes.size),
           tensor.isStepState,        static_cast<size_t>(tensor.bytes())};
  return Ok;
}

Status entry_read(Trainer *trainer, const char *name, std::byte *elements, size_t bytes) {
  const NamedTensor *tensor = tensorFor(trainer, name, elements, bytes);
  if (!tensor || !trainer->state.requireValue(*tensor))
    return Failed;
  trainer->state.read(*tensor, elements);
  return Ok;
}

Status entry_write(Trainer *trainer, const char *name, const std::byte *elements, size_t bytes) {
  const NamedTensor *tensor = tensorFor(trainer, name, elements, bytes);
  return statusOf(tensor && trainer->state.write(*tensor, elements));
}

Status entry_load(Trainer *trainer, const char *path) {
  return statusOf(isGiven(trainer, path, "path") && load(trainer->state, path));
}

Status entry_save(Trainer *trainer, const char *path) {
  return statusOf(isGiven(trainer, path, "path") && save(trainer->state, bundleImage.modelFile, path));
}

Status entry_save_state(Trainer *trainer, const char *path) {
  return statusOf(isGiven(trainer, path, "path") && save(trainer->state, bundleImage.stateFile, path));
}

} // extern "C"

} // namespace gradus::runtime
// NOLINTEND(readability-identifier-naming)
