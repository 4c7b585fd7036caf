#pragma once

// All that the runtime takes from outside. For a bundle it is compiled freestanding, also for a processor whose C
// headers are not at hand, so the few names that it needs are declared here as 64-bit Linux has them.

#if __STDC_HOSTED__

#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <linux/futex.h>
#include <new>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#else

#include <limits.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

namespace std {
enum class byte : unsigned char {};
} // namespace std

inline void *operator new(size_t, void *place) noexcept { return place; }

#if defined(__x86_64__)
inline constexpr long SYS_futex = 202, SYS_sched_setaffinity = 203, SYS_sched_getaffinity = 204, SYS_statx = 332,
                      SYS_arch_prctl = 158;
#else
inline constexpr long SYS_futex = 98, SYS_sched_setaffinity = 122, SYS_sched_getaffinity = 123, SYS_statx = 291;
#endif
inline constexpr int ENOENT = 2, ENOMEM = 12, AT_FDCWD = -100, FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129;
inline constexpr int PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 2, MAP_ANONYMOUS = 0x20, MADV_HUGEPAGE = 14;
inline constexpr int CLOCK_MONOTONIC = 1;
#define MAP_FAILED reinterpret_cast<void *>(-1)
#define errno (*__errno_location())

using pthread_t = unsigned long;
struct FILE;
struct timespec {
  long tv_sec, tv_nsec;
};

extern "C" {
int *__errno_location();
void *aligned_alloc(size_t alignment, size_t bytes);
void *calloc(size_t count, size_t bytes);
int clock_gettime(int clock, timespec *);
int fchmod(int descriptor, unsigned mode);
int fclose(FILE *);
int ferror(FILE *);
int fflush(FILE *);
char *fgets(char *line, int capacity, FILE *);
int fileno(FILE *);
FILE *fopen(const char *path, const char *mode);
size_t fread(void *to, size_t size, size_t count, FILE *);
void free(void *);
int fsync(int descriptor);
size_t fwrite(const void *from, size_t size, size_t count, FILE *);
int getpid();
int madvise(void *start, size_t bytes, int advice);
void *malloc(size_t bytes);
int memcmp(const void *, const void *, size_t bytes);
void *mmap(void *hint, size_t bytes, int protection, int flags, int descriptor, long offset);
int munmap(void *start, size_t bytes);
int pthread_create(pthread_t *, const void *attributes, void *(*start)(void *), void *argument);
int pthread_join(pthread_t, void **result);
char *realpath(const char *path, char *resolved);
int remove(const char *path);
int rename(const char *from, const char *to);
int sched_getcpu();
int sched_yield();
int snprintf(char *to, size_t capacity, const char *format, ...);
char *strerror(int number);
size_t strlen(const char *);
double strtod(const char *text, char **end);
long long strtoll(const char *text, char **end, int base);
long syscall(long number, ...);
int vsnprintf(char *to, size_t capacity, const char *format, va_list);
}

#endif
