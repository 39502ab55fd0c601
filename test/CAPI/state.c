/* Runs the entries of the model in state.mlir, and edits their state. */

#include "qtensor-c/Runtime.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { Seen, Calls };
enum { Room = 32, Threads = 3, Rounds = 500 };

static qt_model *model;
static float counting[Room];

static void require(qt_status status) {
  if (status != QT_OK) {
    printf("failed: %s\n", qt_last_error());
    exit(EXIT_FAILURE);
  }
}

static void report(const char *what, qt_status status, const qt_tensor *shown) {
  printf("%s:", what);
  if (status != QT_OK || !shown) {
    printf(" %d %s\n", status, qt_last_error());
    return;
  }
  int64_t count = 1;
  for (int axis = 0; axis < shown->rank; ++axis) {
    printf("%s%d", axis == 0 ? " [" : ", ", (int)shown->shape[axis]);
    count *= shown->shape[axis];
  }
  printf("]");
  for (int64_t index = 0; index < count; ++index)
    printf(" %g", ((const float *)shown->data)[index]);
  printf("\n");
}

static qt_status run(qt_context *context, const qt_tensor *input,
                     qt_tensor *output) {
  size_t numInputs = input ? 1 : 0;
  qt_status status =
      qt_context_infer_outputs(context, input, numInputs, output, 1);
  return status ? status : qt_context_run(context, input, numInputs, output, 1);
}

static void showRun(const char *what, qt_context *context,
                    const qt_tensor *input) {
  float data[Room];
  qt_tensor output = {data, QT_FLOAT32, 0, {0}};
  report(what, run(context, input, &output), &output);
}

static void append(const char *what, qt_context *context, int64_t rows,
                   int64_t length) {
  qt_tensor input = {counting, QT_FLOAT32, 2, {rows, length}};
  showRun(what, context, &input);
}

static void showState(const char *what, const qt_state *state, size_t index) {
  float data[Room];
  qt_tensor tensor = {data, QT_FLOAT32, 0, {0}};
  require(qt_state_shape(state, index, &tensor));
  report(what, qt_state_read(state, index, &tensor), &tensor);
}

static void editCopy(const qt_state *state, qt_context *summing) {
  qt_state *copy;
  require(qt_state_create(model, &copy));
  require(qt_state_copy(copy, state));
  const int64_t beyond[] = {2}, rows[] = {1, 0, 1};
  report("grow", qt_state_truncate(copy, "past", 4), NULL);
  report("no axis", qt_state_truncate(copy, "time", 0), NULL);
  report("bad index", qt_state_select(copy, "batch", beyond, 1), NULL);
  require(qt_state_truncate(copy, "past", 2));
  require(qt_state_select(copy, "batch", rows, 3));
  showState("edited copy", copy, Seen);
  showState("original", state, Seen);

  qt_tensor large = {counting, QT_FLOAT32, 2, {1, 7}};
  qt_tensor fitting = {counting, QT_FLOAT32, 2, {1, 5}};
  report("too large", qt_state_write(copy, Seen, &large), NULL);
  require(qt_state_write(copy, Seen, &fitting));
  require(qt_context_set_state(summing, copy));
  showRun("written", summing, NULL);
  qt_state_destroy(copy);
}

/* Stores the count of calls that an instance of its own ends with. */
static void *countCalls(void *count) {
  qt_state *state;
  qt_context *context;
  require(qt_state_create(model, &state));
  require(qt_context_create(model, NULL, &context));
  require(qt_context_set_state(context, state));
  float data[Room];
  qt_tensor input = {counting, QT_FLOAT32, 2, {1, 1}};
  qt_tensor output = {data, QT_FLOAT32, 0, {0}};
  for (int round = 0; round < Rounds; ++round) {
    require(qt_state_truncate(state, "past", 0));
    require(run(context, &input, &output));
  }
  qt_tensor calls = {count, QT_FLOAT32, 1, {1}};
  require(qt_state_read(state, Calls, &calls));
  qt_context_destroy(context);
  qt_state_destroy(state);
  return NULL;
}

static void countInThreads(void) {
  pthread_t threads[Threads];
  float counts[Threads];
  for (int index = 0; index < Threads; ++index)
    pthread_create(&threads[index], NULL, countCalls, &counts[index]);
  int numRight = 0;
  for (int index = 0; index < Threads; ++index) {
    pthread_join(threads[index], NULL);
    numRight += counts[index] == 10 + Rounds;
  }
  printf("%d threads keep their own counts\n", numRight);
}

int main(int argc, char **argv) {
  if (argc != 2 || qt_api_version() != QT_API_VERSION)
    return EXIT_FAILURE;
  for (int index = 0; index < Room; ++index)
    counting[index] = (float)index + 1;
  require(qt_model_load(argv[1], &model));
  printf("entries:");
  for (size_t index = 0; index < qt_model_num_entries(model); ++index)
    printf(" %s", qt_model_name(qt_model_entry(model, index)));
  printf("\nstates:");
  for (size_t index = 0; index < qt_model_num_states(model); ++index)
    printf(" %s", qt_model_state_name(model, index));
  printf("\n");
  const qt_model *total;
  report("no entry", qt_model_find_entry(model, "sum", &total), NULL);
  require(qt_model_find_entry(model, "total", &total));

  qt_state *state;
  qt_context *appending, *summing;
  require(qt_state_create(model, &state));
  require(qt_context_create(model, NULL, &appending));
  require(qt_context_create(total, NULL, &summing));
  append("no state", appending, 2, 2);
  require(qt_context_set_state(appending, state));
  require(qt_context_set_state(summing, state));
  append("first", appending, 2, 2);
  append("second", appending, 2, 1);
  showRun("total", summing, NULL);
  append("too long", appending, 2, 4);
  append("other batch", appending, 1, 1);
  int64_t past = 0;
  require(qt_state_size(state, "past", &past));
  printf("past: %d\n", (int)past);
  showState("calls", state, Calls);

  editCopy(state, summing);
  require(qt_state_reset(state));
  append("after reset", appending, 1, 1);
  showState("calls", state, Calls);
  countInThreads();

  qt_context_destroy(appending);
  qt_context_destroy(summing);
  qt_state_destroy(state);
  qt_model_destroy(model);
  return EXIT_SUCCESS;
}
