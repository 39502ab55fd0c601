// Classifies digits with the model that __main__.py has exported.

#include "board.h"
#include "digits.h"
#include "samples.h"

// Only the self-test needs more than DIGITS_ARENA_BYTES.
static char arena[DIGITS_SELF_TEST_BYTES]
    __attribute__((aligned(DIGITS_ARENA_ALIGNMENT)));

static void print(const char *before, uint32_t number, const char *after) {
  board_print(before);
  board_print_number(number);
  board_print(after);
}

// All scores have one step and one zero point, so their codes rank as they do.
static int findBest(const digits_output0_t *scores) {
  int best = 0;
  for (int digit = 1; digit < DIGITS_OUTPUT0_COUNT; ++digit)
    if (scores[digit] > scores[best])
      best = digit;
  return best;
}

int main(void) {
  if (digits_self_test(arena) != 0) {
    board_print("The self-test fails.\n");
    return 1;
  }
  board_print("The self-test passes.\n");

  uint32_t right = 0, instructions = 0;
  digits_reset(arena);
  for (int sample = 0; sample < SAMPLE_COUNT; ++sample) {
    digits_output0_t scores[DIGITS_OUTPUT0_COUNT];
    board_start_counting();
    if (digits_run(arena, kImages[sample], scores) != 0)
      return 1;
    instructions = board_count();
    right += findBest(scores) == kLabels[sample];
  }
  print("", right, " of ");
  print("", SAMPLE_COUNT, " held-out digits are right.\n");
  print("A digit takes ", instructions, " instructions.\n");
  return 0;
}
