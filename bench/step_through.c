// Times steps through the C interface: step FOLDER ROWS CHECKED CHUNK CHUNKS OPTION...
#define _POSIX_C_SOURCE 200809L
#include "timed_steps.h"

#include <gradus/gradus.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MaxInputs = 16, MaxRank = 8 };
static const size_t ElementBytes[] = {1, 1, 2, 4, 8, 2, 4, 8, [GradusBool] = 1, [GradusBFloat16] = 2};

static GradusSession *session;
static GradusTensors *data;
static GradusTensor batch[MaxInputs];
static int64_t sizes[MaxInputs][MaxRank];
static size_t batchBytes[MaxInputs];
static int64_t batches, done;

static void check(GradusError *error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", gradusErrorMessage(error));
  exit(1);
}

static void cutIntoBatches(int64_t rows) {
  for (size_t input = 0; input < gradusTensorsCount(data); ++input) {
    GradusTensor whole = gradusTensorsItems(data)[input];
    if (input >= MaxInputs || whole.rank == 0 || whole.rank > MaxRank)
      check(gradusErrorCreate("the data has too many tensors or axes, or a tensor without rows"));
    batches = whole.sizes[0] / rows;
    memcpy(sizes[input], whole.sizes, whole.rank * sizeof(int64_t));
    sizes[input][0] = rows;
    batch[input] = (GradusTensor){whole.name, whole.dtype, whole.rank, sizes[input], NULL};
    batchBytes[input] = ElementBytes[whole.dtype];
    for (uint32_t axis = 0; axis < whole.rank; ++axis)
      batchBytes[input] *= sizes[input][axis];
  }
}

static double step(void) {
  size_t count = gradusTensorsCount(data);
  for (size_t input = 0; input < count; ++input)
    batch[input].data = (const char *)gradusTensorsItems(data)[input].data + done % batches * batchBytes[input];
  double loss;
  check(gradusSessionStep(session, batch, count, &loss));
  ++done;
  return loss;
}

int main(int argc, char **argv) {
  if (argc < 6 || chdir(argv[1]) != 0)
    check(gradusErrorCreate("usage: step FOLDER ROWS CHECKED CHUNK CHUNKS OPTION..."));
  GradusGraph *graph;
  check(gradusGraphLoad("graph.ir", GradusDefaultOpVersion, &graph));
  check(gradusSessionCreate(graph, (GradusOptions)argv + 6, NULL, 0, NULL, 0, &session));
  check(gradusTensorsRead("data.safetensors", &data));
  cutIntoBatches(atoi(argv[2]));
  timeSteps(step, argv + 3);
}
