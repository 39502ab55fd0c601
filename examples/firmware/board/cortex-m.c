// Arm's MPS2 and MPS3 boards. BOARD_MHZ is the core's clock.

#include "board.h"

#define CPACR (*(volatile uint32_t *)0xe000ed88)
#define SYSTICK_CONTROL (*(volatile uint32_t *)0xe000e010)
#define SYSTICK_RELOAD (*(volatile uint32_t *)0xe000e014)
#define SYSTICK_VALUE (*(volatile uint32_t *)0xe000e018)

enum { kTickMask = 0xffffff, kEnable = 1, kCoreClock = 4, kWrapped = 1 << 16 };
enum { kWriteString = 0x04, kExitWithStatus = 0x20, kNormalExit = 0x20026 };

static void semihost(uint32_t operation, const void *argument) {
  register uint32_t r0 __asm__("r0") = operation;
  register const void *r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void board_print(const char *text) { semihost(kWriteString, text); }

void board_exit(int status) {
  const uint32_t reason[] = {kNormalExit, (uint32_t)status};
  for (;;)
    semihost(kExitWithStatus, reason);
}

void board_start_counting(void) {
  SYSTICK_CONTROL = 0;
  SYSTICK_RELOAD = kTickMask;
  SYSTICK_VALUE = 0;
  SYSTICK_CONTROL = kEnable | kCoreClock;
}

uint32_t board_count(void) {
  uint32_t ticks = -SYSTICK_VALUE & kTickMask;
  if (SYSTICK_CONTROL & kWrapped) {
    board_print("too many instructions for SysTick to count\n");
    board_exit(1);
  }
  // An instruction lasts a nanosecond.
  return ticks / BOARD_MHZ * 1000 + ticks % BOARD_MHZ * 1000 / BOARD_MHZ;
}

void board_reset(void) {
  // Until this, an instruction of the FPU or of Helium faults.
  CPACR |= 0xfu << 20;
  __asm__ volatile("dsb\n isb" ::: "memory");
  board_start();
}

static void fault(void) {
  board_print("the core faulted\n");
  board_exit(1);
}

extern char board_stack_top[];

// Every other fault is disabled, so it becomes a hard fault.
__attribute__((section(".start"), used)) static const struct {
  void *stack;
  void (*reset)(void), (*nmi)(void), (*hardFault)(void);
} kVectors = {board_stack_top, board_reset, fault, fault};
