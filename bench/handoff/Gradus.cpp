#include "bench/handoff/Chain.h"
#include "interpreter/reference/TaskPool.h"

#include <cstdlib>

int main(int, char **argv) {
  // The pool's count includes this thread, which only waits here.
  gradus::TaskPool pool(std::atoi(argv[1]) + 1);
  measureChains("TaskPool", [&](auto task) { pool.launch(std::move(task)); });
}
