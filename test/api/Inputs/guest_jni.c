// The native methods of Guest.java.
#define _GNU_SOURCE
#include <gradus/gradus.h>
#include <jni.h>
#include <signal.h>
#include <stdio.h>

enum { Side = 256 };

static void check(JNIEnv *java, GradusError *error) {
  if (error)
    (*java)->ThrowNew(java, (*java)->FindClass(java, "java/lang/IllegalStateException"), gradusErrorMessage(error));
  gradusErrorFree(error);
}

JNIEXPORT jlong Java_Guest_create(JNIEnv *java, jclass guest, jstring path, jobject w) {
  const char *text = (*java)->GetStringUTFChars(java, path, NULL);
  GradusGraph *graph;
  GradusSession *session;
  check(java, gradusGraphLoad(text, GradusDefaultOpVersion, &graph));
  (*java)->ReleaseStringUTFChars(java, path, text);
  GradusTensor parameter = {"w", GradusFloat32, 2, (int64_t[]){Side, Side}, (*java)->GetDirectBufferAddress(java, w)};
  // Each step takes 2^-20 from each weight, and so 1/16 from the loss.
  const char *options[] = {"threads=2", "lr=0.00000095367431640625", NULL};
  check(java, gradusSessionCreate(graph, options, &parameter, 1, NULL, 0, &session));
  gradusGraphFree(graph);
  return (jlong)session;
}

JNIEXPORT jdouble Java_Guest_step(JNIEnv *java, jclass guest, jlong session, jobject x, jint rows) {
  GradusTensor batch = {"x", GradusFloat32, 2, (int64_t[]){rows, Side}, (*java)->GetDirectBufferAddress(java, x)};
  double loss = 0;
  check(java, gradusSessionStep((GradusSession *)session, &batch, 1, &loss));
  return loss;
}

JNIEXPORT void Java_Guest_checkpoint(JNIEnv *java, jclass guest, jlong session, jstring directory) {
  const char *text = (*java)->GetStringUTFChars(java, directory, NULL);
  check(java, gradusSessionCheckpoint((GradusSession *)session, text));
  (*java)->ReleaseStringUTFChars(java, directory, text);
}

JNIEXPORT void Java_Guest_free(JNIEnv *java, jclass guest, jlong session) {
  gradusSessionFree((GradusSession *)session);
}

JNIEXPORT jlong Java_Guest_handlers(JNIEnv *java, jclass guest) {
  uint64_t hash = 0;
  struct sigaction action;
  for (int signal = 1; signal < NSIG; ++signal)
    if (sigaction(signal, NULL, &action) == 0)
      hash = hash * 31 + (uintptr_t)action.sa_handler;
  return (jlong)hash;
}

JNIEXPORT jstring Java_Guest_formatHalf(JNIEnv *java, jclass guest) {
  char text[8];
  snprintf(text, sizeof text, "%.1f", 0.5);
  return (*java)->NewStringUTF(java, text);
}
