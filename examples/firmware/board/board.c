// The part of a C library that the boards share.

#include "board.h"

#include <string.h>

typedef uint32_t __attribute__((may_alias)) Word;

// From sections.ld.
extern char board_data[], board_data_end[], board_data_image[];
extern char board_bss[], board_bss_end[];

int main(void);

void board_start(void) {
  memcpy(board_data, board_data_image, (size_t)(board_data_end - board_data));
  memset(board_bss, 0, (size_t)(board_bss_end - board_bss));
  board_exit(main());
}

void board_print_number(uint32_t number) {
  char text[11], *first = text + sizeof(text);
  *--first = '\0';
  do
    *--first = (char)('0' + number % 10);
  while (number /= 10);
  board_print(first);
}

void *memcpy(void *to, const void *from, size_t size) {
  char *next = to;
  const char *source = from;
  if (((uintptr_t)to | (uintptr_t)from) % 4 == 0)
    for (; size >= 4; size -= 4, next += 4, source += 4)
      *(Word *)next = *(const Word *)source;
  while (size--)
    *next++ = *source++;
  return to;
}

void *memset(void *to, int value, size_t size) {
  char *next = to;
  if ((uintptr_t)to % 4 == 0)
    for (; size >= 4; size -= 4, next += 4)
      *(Word *)next = (uint8_t)value * 0x01010101u;
  while (size--)
    *next++ = (char)value;
  return to;
}
