#include <cstdint>
#include <sys/random.h>

/// LLVM names temporary files with this. It is the one function for which Gradus would need glibc 2.36, which many GPU
/// machines lack.
extern "C" __attribute__((visibility("hidden"))) uint32_t arc4random() noexcept {
  uint32_t bits = 0;
  [[maybe_unused]] ssize_t count = getrandom(&bits, sizeof bits, 0);
  return bits;
}
