/* Runs the model in resources.mlir from several threads that share one pool,
 * and then in a forked child. */

#include "qtensor-c/Runtime.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The pool has more than one team of workers. */
enum { Rows = 64, Columns = 256, Callers = 4, Workers = 10, Rounds = 200 };

static qt_model *sharedModel;
static qt_pool *sharedPool;
static float image[Rows * Columns];

static void require(int condition, const char *what) {
  if (!condition) {
    printf("%s failed: %s\n", what, qt_last_error());
    exit(EXIT_FAILURE);
  }
}

static void compute(qt_context *context, int64_t rows, float *result) {
  qt_tensor input = {image, QT_FLOAT32, 2, {rows, Columns}};
  qt_tensor output = {result, QT_FLOAT32, 2, {rows, Columns}};
  require(qt_context_run(context, &input, 1, &output, 1) == QT_OK, "a run");
}

/* Compares runs on the pool with runs on this thread alone. */
static void *compareRuns(void *unused) {
  qt_context *pooled, *alone;
  require(qt_context_create(sharedModel, sharedPool, &pooled) == QT_OK &&
              qt_context_create(sharedModel, NULL, &alone) == QT_OK,
          "a context");
  float actual[Rows * Columns], expected[Rows * Columns];
  for (int round = 0; round < Rounds; ++round) {
    int64_t rows = round % (Rows + 1);
    compute(pooled, rows, actual);
    compute(alone, rows, expected);
    require(memcmp(actual, expected, rows * Columns * sizeof(float)) == 0,
            "a comparison");
    /* This is long enough for the workers to fall asleep. */
    if (round % 50 == 0)
      usleep(3000);
  }
  qt_context_destroy(pooled);
  qt_context_destroy(alone);
  return unused;
}

static void compareInThreads(const char *who, int forksMeanwhile) {
  pthread_t callers[Callers];
  for (int index = 0; index < Callers; ++index)
    pthread_create(&callers[index], NULL, compareRuns, NULL);
  /* The pool is busy, so the child inherits it with its lock taken. */
  pid_t child = forksMeanwhile ? fork() : -1;
  if (child == 0) {
    compareInThreads("the child", 0);
    qt_pool_destroy(sharedPool);
    _exit(EXIT_SUCCESS);
  }
  int status = 0;
  require(!forksMeanwhile || (waitpid(child, &status, 0) > 0 && status == 0),
          "the child");
  for (int index = 0; index < Callers; ++index)
    pthread_join(callers[index], NULL);
  printf("%d callers agree in %s\n", Callers, who);
  fflush(stdout);
}

int main(int argc, char **argv) {
  for (int index = 0; index < Rows * Columns; ++index)
    image[index] = (float)(index % 97) / 7;
  require(qt_model_load(argv[1], &sharedModel) == QT_OK &&
              qt_pool_create(Workers, &sharedPool) == QT_OK,
          "loading");
  compareInThreads("the parent", argc > 2 && strcmp(argv[2], "--fork") == 0);
  qt_pool_destroy(sharedPool);
  qt_model_destroy(sharedModel);
  return EXIT_SUCCESS;
}
