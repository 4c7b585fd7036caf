#include "interpreter/cpu/Team.h"

#include "ir/Diagnostic.h"

namespace gradus {

void Team::lend(unsigned count, function_ref<void(runtime::Team &)> user) {
  if (count <= 1)
    return user(threads);
  std::lock_guard lock(turn);
  if (int failure = threads.grow(count))
    throw Diagnostic({},
                     gradus::format("cannot start {0} threads: {1}", count, std::generic_category().message(failure)));
  user(threads);
}

} // namespace gradus
