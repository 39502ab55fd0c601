/* Drives the C API over the model in runtime.mlir, which doubles its input. */

#include "qtensor-c/Runtime.h"

#include <stdio.h>
#include <stdlib.h>

static void report(const char *what, qt_status status) {
  printf("%s: %d %s\n", what, status, status == QT_OK ? "ok" : qt_last_error());
}

static void run(const qt_model *model, qt_context *context, int64_t batch) {
  float x[8] = {0.5F, 1, 1.5F, 2, 2.5F, 3, 3.5F, 4}, y[8] = {0};
  qt_tensor input = {x, QT_FLOAT32, 2, {batch, 2}};
  qt_tensor output = {y, QT_FLOAT32, 0, {0}};
  qt_status status = qt_model_infer_outputs(model, &input, 1, &output, 1);
  if (status == QT_OK)
    status = qt_context_run(context, &input, 1, &output, 1);
  report("run", status);
  for (int64_t i = 0; i < output.shape[0] * output.shape[1]; ++i)
    printf("%g;", y[i]);
  printf("\n");
}

static void describeDtypes(void) {
  for (int dtype = QT_FLOAT32; dtype <= QT_BOOL + 1; ++dtype) {
    const char *name = qt_dtype_name((qt_dtype)dtype);
    printf("%s %zu;", name ? name : "none", qt_dtype_size((qt_dtype)dtype));
  }
  printf("\n");
}

static void passBadTensors(qt_context *context) {
  float x[3] = {0}, y[2] = {0};
  qt_tensor input = {x, QT_FLOAT32, 2, {1, 2}};
  qt_tensor output = {y, QT_FLOAT32, 2, {1, 2}};

  qt_tensor bad = {y, QT_FLOAT32, 2, {1, 1}};
  report("small output", qt_context_run(context, &input, 1, &bad, 1));
  bad = (qt_tensor){NULL, QT_FLOAT32, 2, {1, 2}};
  report("no data", qt_context_run(context, &input, 1, &bad, 1));
  bad = (qt_tensor){y, QT_INT32, 2, {1, 2}};
  report("output dtype", qt_context_run(context, &input, 1, &bad, 1));
  bad = (qt_tensor){x, QT_UINT8, 2, {1, 2}};
  report("input dtype", qt_context_run(context, &bad, 1, &output, 1));
  bad = (qt_tensor){x, (qt_dtype)(QT_BOOL + 1), 2, {1, 2}};
  report("no such dtype", qt_context_run(context, &bad, 1, &output, 1));
  bad = (qt_tensor){(char *)x + 2, QT_FLOAT32, 2, {1, 2}};
  report("misaligned", qt_context_run(context, &bad, 1, &output, 1));
}

static void profile(const qt_model *model, qt_context *context) {
  float x[2] = {0.5F, 1}, y[2] = {0};
  qt_tensor input = {x, QT_FLOAT32, 2, {1, 2}};
  qt_tensor output = {y, QT_FLOAT32, 2, {1, 2}};
  size_t count = qt_model_num_launches(model);
  double *seconds = malloc(count * sizeof(double));
  for (size_t i = 0; i < count; ++i)
    seconds[i] = -1;

  report("few times", qt_context_profile(context, &input, 1, &output, 1,
                                         seconds, count - 1));
  report("profile",
         qt_context_profile(context, &input, 1, &output, 1, seconds, count));
  printf("%g;%g;\n", y[0], y[1]);
  for (size_t i = 0; i < count; ++i)
    printf("'%s' %s;", qt_model_launch_module(model, i),
           seconds[i] >= 0 ? "timed" : "missed");
  printf("%s\n", qt_model_launch_module(model, count) ? "more" : "end");
  free(seconds);
}

static void profileShares(const qt_model *model, qt_context *context) {
  enum { Threads = 5 };
  float x[2] = {0.5F, 1}, y[2] = {0};
  qt_tensor input = {x, QT_FLOAT32, 2, {1, 2}};
  qt_tensor output = {y, QT_FLOAT32, 2, {1, 2}};
  size_t count = qt_model_num_launches(model), missed = 0;
  double *seconds = malloc(count * Threads * sizeof(double));
  for (size_t i = 0; i < count * Threads; ++i)
    seconds[i] = -1;

  report("no shares", qt_context_profile_shares(context, &input, 1, &output, 1,
                                                seconds, count, 0));
  report("shares", qt_context_profile_shares(context, &input, 1, &output, 1,
                                             seconds, count, Threads));
  for (size_t i = 0; i < count * Threads; ++i)
    missed += seconds[i] < 0;
  printf("%g;%g; %zu missed\n", y[0], y[1], missed);
  free(seconds);
}

static void findLimits(const qt_model *model, qt_context *context) {
  size_t count = qt_model_num_launches(model);
  qt_limit *limits = calloc(count, sizeof(qt_limit));
  report("few limits", qt_context_limits(context, limits, count - 1));
  report("limits", qt_context_limits(context, limits, count));
  printf("%g s of products\n", limits[0].compute_seconds);
  free(limits);
}

int main(int argc, char **argv) {
  qt_model *model = NULL, *copy = NULL;
  report("missing", qt_model_load("no such file.qtm", &model));
  report("null", qt_model_load(NULL, &model));
  report("load", qt_model_load(argv[1], &model));

  size_t size = 0;
  const void *bytes = qt_model_bytes(model, &size);
  report("truncated", qt_model_load_from_memory(bytes, size - 1, &copy));
  report("from memory", qt_model_load_from_memory(bytes, size, &copy));

  qt_tensor_info info;
  report("info", qt_model_input_info(model, 0, &info));
  printf("%s %d %d\n", info.axes[0].name, (int)info.axes[0].size,
         info.axes[0].is_dynamic);
  report("no such output", qt_model_output_info(model, 1, &info));
  printf("%s\n", qt_model_input_tree(model) ? "nested" : "flat");
  describeDtypes();

  qt_pool *pool = NULL;
  qt_context *first = NULL, *second = NULL, *alone = NULL;
  report("bad pool", qt_pool_create(-1, &pool));
  qt_pool_create(3, &pool);
  qt_context_create(model, pool, &first);
  qt_context_create(copy, pool, &second);
  qt_context_create(model, NULL, &alone);
  run(model, first, 1);
  run(copy, second, 4);
  run(model, alone, 3);
  run(model, first, 5);

  passBadTensors(first);
  profile(model, first);
  profile(model, alone);
  profileShares(model, first);
  findLimits(model, first);

  qt_context_destroy(first);
  qt_context_destroy(second);
  qt_context_destroy(alone);
  qt_pool_destroy(pool);
  qt_model_destroy(copy);
  qt_model_destroy(model);
  return 0;
}
