/* Uses every function of two bundles in one program. */
#define _POSIX_C_SOURCE 200809L
#include "adam.h"
#include "sgd.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d fails: %s\n", __LINE__, #condition), exit(1)))
/* Prints why a call fails. */
#define REFUSED(call) (EXPECT((call) == GRADUS_BUNDLE_ERROR), puts(adam_error(trainer)))

enum { Rows = 3000 };
static float x[Rows][3];
static int64_t y[Rows];
static const adam_batch batch = {Rows, x[0], y};

static int haveSameState(adam_trainer *first, adam_trainer *second) {
  for (int index = 0; index < adam_tensor_count; ++index) {
    gradus_bundle_tensor tensor;
    char a[256], b[256];
    EXPECT(!adam_tensor(index, &tensor) && tensor.bytes <= sizeof a);
    EXPECT(!adam_read(first, tensor.name, a, tensor.bytes) && !adam_read(second, tensor.name, b, tensor.bytes));
    if (memcmp(a, b, tensor.bytes))
      return 0;
  }
  return 1;
}

static void failWithoutChange(adam_trainer *trainer) {
  adam_batch few = {7, x[0], y}, lacking = {Rows, x[0], NULL};
  float w2[16] = {0};
  y[1234] = 9;
  REFUSED(adam_step(trainer, &batch, NULL));
  y[1234] = 0;
  REFUSED(adam_step(trainer, &few, NULL));
  REFUSED(adam_evaluate(trainer, &lacking, NULL));
  REFUSED(adam_step(trainer, NULL, NULL));
  REFUSED(adam_write(trainer, "w3", w2, sizeof w2));
  REFUSED(adam_write(trainer, "w2", w2, 4));
  const char *files[] = {"none",   "xy",       "wrong-type", "wrong-sizes", "cut",
                         "adam.h", "not-json", "set-rate",   "own-count"};
  for (size_t index = 0; index < sizeof files / sizeof *files; ++index)
    REFUSED(adam_load(trainer, files[index]));
  REFUSED(adam_save(trainer, "none/file"));
  REFUSED(adam_save(trainer, "."));
}

static void goOnAfterFork(adam_trainer *trainer) {
  fflush(stdout);
  if (fork() == 0) {
    EXPECT(!adam_step(trainer, &batch, NULL));
    adam_destroy(trainer);
    exit(0);
  }
  int status = 1;
  EXPECT(wait(&status) > 0 && status == 0);
}

static void refuseToSaveNonFiniteWeights(adam_trainer *trainer) {
  x[0][0] = NAN;
  EXPECT(adam_step(trainer, &batch, NULL) == GRADUS_BUNDLE_DIVERGED);
  EXPECT(adam_step(trainer, &batch, NULL) == GRADUS_BUNDLE_DIVERGED);
  puts(adam_error(trainer));
  REFUSED(adam_save(trainer, "saved"));
}

/* The other bundle has no values of its own. */
static void startFromFile(const adam_report *expected) {
  sgd_trainer *trainer = sgd_create(1, NULL);
  sgd_batch same = {Rows, x[0], y};
  sgd_report report;
  EXPECT(trainer && sgd_step(trainer, &same, NULL) == GRADUS_BUNDLE_ERROR);
  puts(sgd_error(trainer));
  EXPECT(!sgd_load(trainer, "state") && !sgd_evaluate(trainer, &same, &report));
  EXPECT(fabs(report.loss - expected->loss) < 1e-6 && report.out_accuracy == expected->out_accuracy);
  sgd_destroy(trainer);
}

int main(void) {
  for (int row = 0; row < Rows; ++row) {
    x[row][row % 3] = row % 7;
    y[row] = row % 2;
  }
  adam_trainer *first = adam_create(2, NULL), *second = adam_create(1, NULL);
  adam_report report;
  EXPECT(first && second && haveSameState(first, second));

  float w2[2][8], back[2][8];
  for (int index = 0; index < 16; ++index)
    w2[index / 8][index % 8] = index / 16.0f;
  EXPECT(!adam_write(first, "w2", w2, sizeof w2) && !adam_read(first, "w2", back, sizeof back));
  EXPECT(!memcmp(w2, back, sizeof w2) && !adam_save(first, "written"));
  gradus_bundle_tensor tensor;
  EXPECT(!adam_tensor(3, &tensor) && adam_tensor(adam_tensor_count, &tensor) == GRADUS_BUNDLE_ERROR);
  printf("%s %s %d %d %d\n", tensor.name, tensor.dtype, tensor.rank, (int)tensor.sizes[1], tensor.is_step_state);

  /* A step is two batches, so this stops in the middle of one. */
  for (int call = 0; call < 3; ++call)
    EXPECT(!adam_step(first, &batch, &report));
  EXPECT(report.step == 1 && !haveSameState(first, second));
  EXPECT(!adam_save_state(first, "state") && !adam_save(first, "saved") && !adam_load(second, "state"));
  EXPECT(!adam_evaluate(first, &batch, &report));
  startFromFile(&report);
  failWithoutChange(first);
  goOnAfterFork(first);
  EXPECT(!adam_step(first, &batch, NULL) && !adam_step(second, &batch, &report));
  EXPECT(report.step == 2 && haveSameState(first, second));

  EXPECT(!adam_load(second, "run/last.safetensors") && !adam_evaluate(second, &batch, &report) && report.step == 7);

  refuseToSaveNonFiniteWeights(first);
  adam_destroy(first);
  adam_destroy(second);
  adam_destroy(NULL);
  return 0;
}
