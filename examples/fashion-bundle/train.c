/* Trains a perceptron on Fashion-MNIST with the bundle that run.sh makes, and saves its weights. */
#include "mlp.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { Pixels = 28 * 28, TrainRows = 60000, TestRows = 10000, Batch = 128, TestBatch = 100 };

static void require(int holds, const char *reason) {
  if (!holds) {
    fprintf(stderr, "%s\n", reason);
    exit(1);
  }
}

static uint8_t *readIdx(const char *path, size_t headerBytes, size_t bytes) {
  uint8_t *contents = malloc(bytes);
  FILE *file = fopen(path, "rb");
  require(contents && file && fread(contents, headerBytes, 1, file) && fread(contents, bytes, 1, file),
          "cannot read the data");
  fclose(file);
  return contents;
}

int main(int argc, char **argv) {
  require(argc == 7, "usage: train IMAGES LABELS TEST-IMAGES TEST-LABELS STEPS OUTPUT.safetensors");
  const uint8_t *images = readIdx(argv[1], 16, TrainRows * Pixels), *labels = readIdx(argv[2], 8, TrainRows);
  const uint8_t *testImages = readIdx(argv[3], 16, TestRows * Pixels), *testLabels = readIdx(argv[4], 8, TestRows);
  const char *error;
  mlp_trainer *trainer = mlp_create(0, &error);
  require(trainer != NULL, error);

  static uint8_t drawn[Batch][Pixels];
  int64_t classes[Batch];
  mlp_report report;
  for (int step = 1, steps = atoi(argv[5]); step <= steps; ++step) {
    for (int row = 0; row < Batch; ++row) {
      int source = rand() % TrainRows;
      memcpy(drawn[row], images + source * Pixels, Pixels);
      classes[row] = labels[source];
    }
    mlp_batch batch = {.rows = Batch, .in_images = drawn[0], .in_labels = classes};
    gradus_bundle_status status = mlp_step(trainer, &batch, &report);
    require(status == GRADUS_BUNDLE_OK, mlp_error(trainer));
    if (step % 500 == 0 || step == steps)
      printf("step %d: loss %.4f\n", step, report.loss);
  }

  double hits = 0;
  for (int first = 0; first < TestRows; first += TestBatch) {
    for (int row = 0; row < TestBatch; ++row)
      classes[row] = testLabels[first + row];
    mlp_batch batch = {.rows = TestBatch, .in_images = testImages + first * Pixels, .in_labels = classes};
    gradus_bundle_status status = mlp_evaluate(trainer, &batch, &report);
    require(status == GRADUS_BUNDLE_OK, mlp_error(trainer));
    hits += report.out_accuracy * TestBatch;
  }
  printf("test accuracy %.1f%%\n", 100 * hits / TestRows);
  gradus_bundle_status status = mlp_save(trainer, argv[6]);
  require(status == GRADUS_BUNDLE_OK, mlp_error(trainer));
  mlp_destroy(trainer);
}
