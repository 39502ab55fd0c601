/* Shows what the model in resources.mlir takes from its process. */

#include "qtensor-c/Runtime.h"

#include <dirent.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MaxBatch = 64, Width = 256, NumThreads = 3 };

/* These two replace glibc's, and `operator new` calls them. */
static atomic_int numAllocations;
void *glibcMalloc(size_t size) __asm__("__libc_malloc");
void *glibcMemalign(size_t alignment, size_t size) __asm__("__libc_memalign");

void *malloc(size_t size) {
  ++numAllocations;
  return glibcMalloc(size);
}

void *aligned_alloc(size_t alignment, size_t size) {
  ++numAllocations;
  return glibcMemalign(alignment, size);
}

static void run(qt_context *context, int64_t batch) {
  static float x[MaxBatch * Width], y[MaxBatch * Width];
  qt_tensor input = {x, QT_FLOAT32, 2, {batch, Width}};
  qt_tensor output = {y, QT_FLOAT32, 2, {batch, Width}};
  numAllocations = 0;
  qt_status status = qt_context_run(context, &input, 1, &output, 1);
  const char *verdict = numAllocations ? "allocates" : "allocates nothing";
  printf("batch %d: %s\n", (int)batch, status ? qt_last_error() : verdict);
}

static int countSleepingThreads(void) {
  int count = 0;
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *entry; threads && (entry = readdir(threads));) {
    char path[512], state = 0;
    snprintf(path, sizeof(path), "/proc/self/task/%s/stat", entry->d_name);
    FILE *file = fopen(path, "r");
    if (!file)
      continue;
    count += fscanf(file, "%*s %*s %c", &state) == 1 && state == 'S';
    fclose(file);
  }
  if (threads)
    closedir(threads);
  return count;
}

int main(int argc, char **argv) {
  qt_model *model = NULL;
  qt_pool *pool = NULL;
  qt_context *context = NULL;
  if (qt_model_load(argv[1], &model) || qt_pool_create(NumThreads, &pool) ||
      qt_context_create(model, pool, &context))
    return puts(qt_last_error());
  run(context, MaxBatch / 2);
  run(context, MaxBatch / 2);
  run(context, 1);
  run(context, MaxBatch);
  run(context, MaxBatch);

  /* This gives up only on workers that never sleep, however slow they are. */
  int sleeping = 0;
  for (int tries = 0; tries < 60000 && sleeping != NumThreads - 1; ++tries) {
    usleep(1000);
    sleeping = countSleepingThreads();
  }
  printf("%d workers sleep\n", sleeping);

  qt_context_destroy(context);
  qt_pool_destroy(pool);
  qt_model_destroy(model);
  return 0;
}
