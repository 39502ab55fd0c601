/* Runs a model of one float32 input and one float32 output.
 *
 *   run-model model.qtm < input.raw
 *
 * A dynamic axis gets size 1. The program prints the output's elements. */

#include <qtensor-c/Runtime.h>

#include <stdio.h>
#include <stdlib.h>

static void require(int condition, const char *message) {
  if (!condition) {
    fprintf(stderr, "run-model: %s\n", message);
    exit(EXIT_FAILURE);
  }
}

static void check(qt_status status) {
  if (status != QT_OK)
    require(0, qt_last_error());
}

/* Gives `tensor` memory for its shape, and returns the number of elements. */
static size_t allocate(qt_tensor *tensor) {
  require(tensor->dtype == QT_FLOAT32, "the model's tensors must be float32");
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis)
    count *= tensor->shape[axis];
  tensor->data = malloc(count * sizeof(float));
  require(tensor->data != NULL, "there is not enough memory");
  return count;
}

int main(int argc, char **argv) {
  require(argc == 2, "usage: run-model model.qtm < input.raw");
  qt_model *model;
  qt_pool *pool;
  qt_context *context;
  check(qt_model_load(argv[1], &model));
  check(qt_pool_create(0, &pool));
  check(qt_context_create(model, pool, &context));

  qt_tensor_info info;
  check(qt_model_input_info(model, 0, &info));
  qt_tensor input = {NULL, info.dtype, info.rank, {0}}, output = {0};
  for (int axis = 0; axis < info.rank; ++axis)
    input.shape[axis] = info.axes[axis].is_dynamic ? 1 : info.axes[axis].size;
  size_t count = allocate(&input);
  require(fread(input.data, sizeof(float), count, stdin) == count &&
              getchar() == EOF,
          "the input has the wrong number of bytes");

  check(qt_model_infer_outputs(model, &input, 1, &output, 1));
  count = allocate(&output);
  check(qt_context_run(context, &input, 1, &output, 1));
  for (size_t index = 0; index < count; ++index)
    printf("%.9g\n", ((float *)output.data)[index]);

  free(input.data);
  free(output.data);
  qt_context_destroy(context);
  qt_pool_destroy(pool);
  qt_model_destroy(model);
  return EXIT_SUCCESS;
}
