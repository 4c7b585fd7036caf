#include "ir/OpSet.h"

#include <limits>

namespace gradus {

static Val advance(Val counter) {
  if (counter.dtype() != DType::Long || counter.numel() != 1)
    fail(counter, "a counter is one Long, but {0} is {1}", counter, counter.type());
  Val isAtLeastZero = counter >= 0;
  Val canAdvance = isAtLeastZero & (counter < std::numeric_limits<int64_t>::max());
  return check(counter, canAdvance, "a counter at {} cannot advance: it must be from 0 to 2^63 - 2") + 1;
}

static Val store(Val counter, Val next) {
  counter.builder().effects.assign(counter, next);
  return next;
}

void defineCounters(OpSet &ops) {
  ops.composite("gradus::iter_(Tensor(a!) counter) -> Tensor(a!)")
      .doc("Adds 1 to a `Long` of one element. A negative counter, or one that would overflow, is an error.")
      .differentiability(Differentiability::NotNeeded)
      .body([](Val counter) { return store(counter, advance(counter)); });

  ops.composite("gradus::create_mutex() -> Tensor")
      .doc("An unlocked mutex: a `Byte` tensor with no elements, so that a file holds its name and nothing else.")
      .differentiability(Differentiability::NotNeeded)
      .body([](Builder &builder) { return full(builder, {0}, 0, DType::Byte); });

  ops.composite("gradus::atomic_iter_(Tensor mutex, Tensor(a!) counter) -> Tensor(a!)")
      .doc("`gradus::iter_` for a counter that Hogwild's workers share: each sees another count, and none is lost.")
      .differentiability(Differentiability::NotNeeded)
      .body([](Builder &builder, Val mutex, Val counter) {
        if (mutex.dtype() != DType::Byte || mutex.numel() != 0)
          fail(mutex, "{0} is {1}, and no mutex; gradus::create_mutex makes one", mutex, mutex.type());
        return store(counter, builder.call("gradus::atomic_tick", {counter}));
      });

  ops.function("gradus::atomic_tick(Tensor counter) -> Tensor")
      .doc("The next value of a shared counter: what `gradus::atomic_iter_` stores.")
      .differentiability(Differentiability::NotNeeded)
      .body(advance);
}

} // namespace gradus
