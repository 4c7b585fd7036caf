/// The link sends here each registration of a static object's destructor in the library, its LLVM included. None then
/// runs at exit, when other threads of the host may still be training.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the name that `--wrap` looks for.
extern "C" __attribute__((visibility("hidden"))) int __wrap___cxa_atexit(void (*)(void *), void *, void *) { return 0; }
