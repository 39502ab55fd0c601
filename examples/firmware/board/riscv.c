// QEMU's `virt` board, in machine mode.

#include "board.h"

#define UART (*(volatile char *)0x10000000)
#define POWER (*(volatile uint32_t *)0x100000)

enum { kExitWithStatus = 0x3333 };

static uint32_t firstInstruction;

void board_print(const char *text) {
  while (*text)
    UART = *text++;
}

void board_exit(int status) {
  for (;;)
    POWER = (uint32_t)status << 16 | kExitWithStatus;
}

static uint32_t countRetired(void) {
  uint32_t count;
  __asm__ volatile("csrr %0, minstret" : "=r"(count));
  return count;
}

void board_start_counting(void) { firstInstruction = countRetired(); }

uint32_t board_count(void) { return countRetired() - firstInstruction; }

__attribute__((aligned(4))) void board_fault(void) {
  board_print("the core faulted\n");
  board_exit(1);
}

__attribute__((naked, section(".start"))) void board_reset(void) {
  __asm__("la sp, board_stack_top\n"
          "la t0, board_fault\n"
          "csrw mtvec, t0\n"
          "tail board_start");
}
