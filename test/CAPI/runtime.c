/* Drives the C API over the model in runtime.mlir, which doubles its input. */

#include "qtensor-c/Runtime.h"

#include <stdio.h>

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

  float x[2] = {0};
  qt_tensor input = {x, QT_FLOAT32, 2, {1, 2}};
  qt_tensor output = {x, QT_FLOAT32, 2, {1, 1}};
  report("small output", qt_context_run(first, &input, 1, &output, 1));
  output = (qt_tensor){NULL, QT_FLOAT32, 2, {1, 2}};
  report("no data", qt_context_run(first, &input, 1, &output, 1));

  qt_context_destroy(first);
  qt_context_destroy(second);
  qt_context_destroy(alone);
  qt_pool_destroy(pool);
  qt_model_destroy(copy);
  qt_model_destroy(model);
  return 0;
}
