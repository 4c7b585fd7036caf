#include "interpreter/runtime/Cores.h"

namespace gradus::runtime {
namespace {

constexpr int64_t NoQuota = UINT32_MAX;
constexpr int MaxGroupPath = 4096;

/// The number at `position` in the first line of a file, or 0.
int64_t numberInFile(const char *folder, const char *name, int position = 0) {
  char path[MaxGroupPath + 32], line[64];
  snprintf(path, sizeof(path), "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file)
    return 0;
  int64_t number = 0;
  for (char *rest = fgets(line, sizeof(line), file); rest && position >= 0; --position)
    number = strtoll(rest, &rest, 10);
  fclose(file);
  return number;
}

int64_t quotaOfGroup(const char *folder, bool isVersion2) {
  int64_t quota = numberInFile(folder, isVersion2 ? "cpu.max" : "cpu.cfs_quota_us");
  if (quota <= 0)
    return NoQuota;
  int64_t period = isVersion2 ? numberInFile(folder, "cpu.max", 1) : numberInFile(folder, "cpu.cfs_period_us");
  return period > 0 ? quota / period : NoQuota;
}

/// A group's parents limit it too.
int64_t quotaAlongPath(const char *root, const char *path, bool isVersion2) {
  char folder[MaxGroupPath];
  int64_t cores = NoQuota;
  for (int length = strlen(path); length >= 0; --length) {
    if (path[length] != '/' && path[length] != '\0')
      continue;
    snprintf(folder, sizeof(folder), "%s/sys/fs/cgroup%s%.*s", root, isVersion2 ? "" : "/cpu", length, path);
    cores = min(cores, quotaOfGroup(folder, isVersion2));
  }
  return cores;
}

/// Ends the first field of `rest` in place, and moves on to the next.
char *takeField(char *&rest, char separator) {
  char *field = rest;
  while (*rest && *rest != separator)
    ++rest;
  if (*rest)
    *rest++ = '\0';
  return field;
}

bool controlsTime(char *controllers) {
  while (*controllers)
    if (const char *name = takeField(controllers, ','); strlen(name) == 3 && memcmp(name, "cpu", 3) == 0)
      return true;
  return false;
}

} // namespace

void leaveCore(int core, unsigned distance) {
  if (core < 0 || sched_getcpu() != core)
    return;
  CoreSet allowed = CoreSet::allowed(), target;
  if (allowed.count() == 0 || distance % allowed.count() == 0)
    return;
  for (distance %= allowed.count(); distance > 0; distance -= allowed.contains(core))
    core = (core + 1) % CoreSet::Capacity;
  target.insert(core);
  target.allow();
  allowed.allow();
}

unsigned coreQuota(const char *root) {
  char line[MaxGroupPath];
  snprintf(line, sizeof(line), "%s/proc/self/cgroup", root);
  FILE *groups = fopen(line, "re");
  if (!groups)
    return NoQuota;
  int64_t cores = NoQuota;
  // `0::PATH` in version 2, and `N:cpu,cpuacct:PATH` in version 1.
  while (char *rest = fgets(line, sizeof(line), groups)) {
    takeField(rest, ':');
    char *controllers = takeField(rest, ':');
    if (bool isVersion2 = *controllers == '\0'; isVersion2 || controlsTime(controllers))
      cores = min(cores, quotaAlongPath(root, takeField(rest, '\n'), isVersion2));
  }
  fclose(groups);
  return max<int64_t>(cores, 1);
}

unsigned usableCores() { return max<int64_t>(min<int64_t>(CoreSet::allowed().count(), coreQuota()), 1); }

} // namespace gradus::runtime
