#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

// Prints the JSON that interfaces.py reads. `counts` are the arguments CHECKED, CHUNK and CHUNKS.
static void timeSteps(double (*step)(void), char **counts) {
  int checked = atoi(counts[0]), chunk = atoi(counts[1]), chunks = atoi(counts[2]);
  printf("{\"losses\": [");
  for (int index = 0; index < checked; ++index)
    printf("%s%.17g", index ? ", " : "", step());
  printf("], \"step_s\": [");
  for (int index = 0; index < chunks; ++index) {
    double start = now();
    for (int steps = 0; steps < chunk; ++steps)
      step();
    printf("%s%g", index ? ", " : "", (now() - start) / chunk);
  }
  puts("]}");
}
