#include "bench/handoff/Chain.h"

#include <ATen/Parallel.h>

#include <cstdlib>

int main(int, char **argv) {
  at::set_num_interop_threads(std::atoi(argv[1]));
  measureChains("at::launch", [](auto task) { at::launch(std::move(task)); });
}
