// Times steps through a bundle: step FOLDER ROWS CHECKED CHUNK CHUNKS. interfaces.py writes batches.h.
#define _POSIX_C_SOURCE 200809L
#include "model.h"

#include "batches.h"
#include "timed_steps.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static model_trainer *trainer;
static const char *data;
static int64_t rows, done;

static void fail(const char *reason) {
  fprintf(stderr, "%s\n", reason);
  exit(1);
}

static double step(void) {
  model_batch batch = {.rows = rows};
  fill(&batch, data, done++ % (DataRows / rows) * rows);
  model_report report;
  if (model_step(trainer, &batch, &report) != GRADUS_BUNDLE_OK)
    fail(model_error(trainer));
  return report.loss;
}

int main(int argc, char **argv) {
  if (argc < 6 || chdir(argv[1]) != 0)
    fail("usage: step FOLDER ROWS CHECKED CHUNK CHUNKS");
  rows = atoi(argv[2]);
  int file = open("data.safetensors", O_RDONLY);
  data = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
  const char *error = "cannot map data.safetensors";
  if (data == MAP_FAILED || !(trainer = model_create(0, &error)))
    fail(error);
  timeSteps(step, argv + 3);
}
