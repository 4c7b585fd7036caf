/* Takes a data set's batches in order, as gradus-train --shuffle=false does, and then evaluates it:
   drive THREADS CALLS SAVED [FILE-TO-LOAD...]. agree.py writes batches.h, with fill(), Rows and BatchSize. */
#include "model.h"

#include "batches.h"

#include <stdio.h>
#include <stdlib.h>

static model_trainer *trainer;

static void check(gradus_bundle_status status) {
  if (status != GRADUS_BUNDLE_OK) {
    fprintf(stderr, "%s\n", model_error(trainer));
    exit(1);
  }
}

static model_batch batchFrom(int64_t first) {
  model_batch batch = {.rows = Rows - first < BatchSize ? Rows - first : BatchSize};
  fill(&batch, first);
  return batch;
}

int main(int argc, char **argv) {
  const char *error;
  if (!(trainer = model_create(atoi(argv[1]), &error))) {
    fprintf(stderr, "%s\n", error);
    return 1;
  }
  for (int index = 4; index < argc; ++index)
    check(model_load(trainer, argv[index]));
  model_report report;
  for (int64_t call = 0, first = 0; call < atoi(argv[2]); ++call) {
    model_batch batch = batchFrom(first);
    check(model_step(trainer, &batch, &report));
    printf("step %lld %.17g %.17g %.17g %lld\n", (long long)report.step, report.loss, report.learning_rate,
           report.loss_scale, (long long)report.skipped);
    first = (first + batch.rows) % Rows;
  }
  for (int64_t first = 0; first < Rows; first += BatchSize) {
    model_batch batch = batchFrom(first);
    check(model_evaluate(trainer, &batch, &report));
    printf("evaluation %lld %.17g\n", (long long)batch.rows, report.loss);
  }
  check(model_save(trainer, argv[3]));
  model_destroy(trainer);
}
