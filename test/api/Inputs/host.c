// Loads the library as a plug-in, as an interpreter would: host LIBRARY GRAPH
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <gradus/gradus.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

enum { Side = 256 };
static const int64_t Sizes[] = {Side, Side};
static float x[Side * Side], w[Side * Side];
static void *library;
static const char *graphPath;
static sem_t isBusy;

static void check(GradusError *error) {
  if (!error)
    return;
  puts(CALL(gradusErrorMessage, error));
  fflush(stdout);
  _exit(1);
}

static int countEntries(const char *path) {
  int count = -2;
  DIR *folder = opendir(path);
  while (readdir(folder))
    ++count;
  closedir(folder);
  return count;
}

/// A thread that has been joined may be listed a moment longer.
static int countThreads(int expected) {
  for (int tries = 0; tries < 1000 && countEntries("/proc/self/task") > expected; ++tries)
    usleep(10000);
  return countEntries("/proc/self/task");
}

static int countHandlers(void) {
  int count = 0;
  struct sigaction action;
  for (int signal = 1; signal < NSIG; ++signal)
    count += sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
  return count;
}

static GradusSession *createSession(void) {
  GradusGraph *graph;
  GradusSession *session;
  check(CALL(gradusGraphLoad, graphPath, GradusDefaultOpVersion, &graph));
  const char *options[] = {"threads=2", "lr=0", NULL};
  GradusTensor parameter = {"w", GradusFloat32, 2, Sizes, w};
  check(CALL(gradusSessionCreate, graph, options, &parameter, 1, NULL, 0, &session));
  CALL(gradusGraphFree, graph);
  return session;
}

static double step(GradusSession *session, int64_t rows) {
  int64_t sizes[] = {rows, Side};
  GradusTensor batch = {"x", GradusFloat32, 2, sizes, x};
  double loss = 0;
  check(CALL(gradusSessionStep, session, &batch, 1, &loss));
  return loss;
}

static void *compileForEver(void *unused) {
  for (int64_t round = 0;; ++round) {
    GradusSession *session = createSession();
    step(session, 1 + round % Side);
    CALL(gradusSessionFree, session);
    sem_post(&isBusy);
  }
  return unused;
}

/// Runs after whatever the library has registered.
static void outliveTheLibrary(void) {
  while (sem_trywait(&isBusy) == 0)
    ;
  sem_wait(&isBusy);
  sem_wait(&isBusy);
  puts("still training at exit");
}

int main(int argc, char **argv) {
  graphPath = argv[argc - 1];
  for (int index = 0; index < Side * Side; ++index)
    x[index] = 0x1p-8F, w[index] = 0x1p-16F;
  sem_init(&isBusy, 0, 0);
  atexit(outliveTheLibrary);

  int files = countEntries("/proc/self/fd");
  for (int round = 0; round < 2; ++round) {
    library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    GradusSession *session = createSession();
    printf("threads %d, ", countThreads(1));
    printf("loss %g, ", step(session, Side));
    printf("threads %d, ", countThreads(2));
    check(CALL(gradusSessionCheckpoint, session, "run"));
    CALL(gradusSessionFree, session);
    printf("dlclose %d, ", dlclose(library));
    printf("threads %d, handlers %d, files %d\n", countThreads(1), countHandlers(),
           countEntries("/proc/self/fd") - files);
  }

  library = dlopen(argv[1], RTLD_NOW);
  pthread_t thread;
  pthread_create(&thread, NULL, compileForEver, NULL);
}
