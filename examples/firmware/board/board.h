// What a program needs of an emulated board. It starts at `int main(void)`.

#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

void board_print(const char *text);
void board_print_number(uint32_t number);
void board_exit(int status) __attribute__((noreturn));

// Counts instructions, if QEMU has `-icount shift=0`. On Arm, the count is a
// multiple of the 32 or 40 instructions that a tick of SysTick lasts.
void board_start_counting(void);
uint32_t board_count(void);

// Sets up memory, runs `main` and exits. Each core's reset code ends with it.
void board_start(void) __attribute__((noreturn));

#endif // BOARD_H
