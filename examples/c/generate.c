/* Continues a prompt with a language model, by taking the likeliest tokens.
 *
 *   generate folder/model.qtm COUNT ID...
 *
 * The file is that of a decoder's `save_pretrained`. The program prints the
 * COUNT token ids that follow the given ones. */

#include <qtensor-c/Runtime.h>

#include <stdio.h>
#include <stdlib.h>

/* The inputs of the entry `decode`. Each is int64, with a row for each text. */
enum { IDS, MASK, POSITIONS, KEPT, NUM_INPUTS };

static void require(int condition, const char *message) {
  if (!condition) {
    fprintf(stderr, "generate: %s\n", message);
    exit(EXIT_FAILURE);
  }
}

static void check(qt_status status) {
  if (status != QT_OK)
    require(0, qt_last_error());
}

static void *allocate(int64_t count, size_t size) {
  void *memory = calloc(count, size);
  require(memory != NULL, "there is not enough memory");
  return memory;
}

static int64_t parse(const char *text) {
  char *end;
  int64_t number = strtoll(text, &end, 10);
  require(end != text && *end == '\0' && number >= 0,
          "the count and the ids must be integers from 0 up");
  return number;
}

/* Returns the most elements that a row of an input may have. */
static int64_t find_bound(const qt_model *model, size_t input) {
  qt_tensor_info info;
  check(qt_model_input_info(model, input, &info));
  return info.axes[1].size;
}

static qt_tensor make_row(int64_t *data, int64_t size) {
  return (qt_tensor){data, QT_INT64, 2, {1, size}};
}

static int64_t find_largest(const float *values, int64_t count) {
  int64_t best = 0;
  for (int64_t index = 1; index < count; ++index)
    if (values[index] > values[best])
      best = index;
  return best;
}

int main(int argc, char **argv) {
  require(argc > 3, "usage: generate folder/model.qtm COUNT ID...");
  qt_model *model;
  qt_pool *pool;
  qt_context *context;
  qt_state *cache;
  check(qt_model_load(argv[1], &model));
  require(qt_model_num_entries(model) == 1 && qt_model_num_states(model) > 0 &&
              qt_model_num_inputs(model) == NUM_INPUTS,
          "the model must be a decoder from qtensor.transformers");
  check(qt_pool_create(0, &pool));
  check(qt_context_create(model, pool, &context));
  check(qt_state_create(model, &cache));
  check(qt_context_set_state(context, cache));

  int64_t chunk = find_bound(model, IDS), known = argc - 3;
  int64_t count = parse(argv[2]);
  /* The last token is never run. */
  require(count - 1 <= find_bound(model, MASK) - known,
          "the text is longer than the model's max_length");
  int64_t total = known + count;
  int64_t *ids = allocate(total, sizeof(int64_t));
  int64_t *mask = allocate(total, sizeof(int64_t));
  int64_t *positions = allocate(total, sizeof(int64_t));
  for (int64_t index = 0; index < total; ++index) {
    ids[index] = index < known ? parse(argv[3 + index]) : 0;
    mask[index] = 1;
    positions[index] = index;
  }

  qt_tensor_info info;
  check(qt_model_output_info(model, 0, &info));
  int64_t vocabulary = info.axes[2].size;
  float *scores = allocate(vocabulary, sizeof(float));

  /* The cache holds `past` tokens. Each run adds as many as the model takes. */
  for (int64_t past = 0; known < total;) {
    int64_t length = known - past < chunk ? known - past : chunk;
    int64_t last = length - 1, num_kept = past + length == known;
    qt_tensor inputs[NUM_INPUTS] = {
        [IDS] = make_row(ids + past, length),
        [MASK] = make_row(mask, past + length),
        [POSITIONS] = make_row(positions + past, length),
        [KEPT] = make_row(&last, num_kept),
    };
    qt_tensor logits = {scores, QT_FLOAT32, 3, {1, num_kept, vocabulary}};
    check(qt_context_run(context, inputs, NUM_INPUTS, &logits, 1));
    past += length;
    if (num_kept) {
      ids[known] = find_largest(scores, vocabulary);
      printf("%lld\n", (long long)ids[known++]);
    }
  }

  free(scores);
  free(positions);
  free(mask);
  free(ids);
  qt_context_destroy(context);
  qt_state_destroy(cache);
  qt_pool_destroy(pool);
  qt_model_destroy(model);
  return EXIT_SUCCESS;
}
