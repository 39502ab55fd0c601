#include "harness.h"

#include <string.h>

enum { kJunk = 0xa5, kFenceBytes = 64, kMaxAllocations = 512 };

static struct {
  unsigned char *data;
  size_t size;
} allocations[kMaxAllocations];
static size_t allocationCount;

#if __STDC_HOSTED__

#include <stdio.h>
#include <stdlib.h>

static void board_print(const char *text) { fputs(text, stdout); }
static void board_print_number(uint32_t n) { printf("%lu", (unsigned long)n); }
static void board_exit(int status) { exit(status); }

// AddressSanitizer puts the fences around it.
static unsigned char *allocate(size_t size, size_t alignment) {
  unsigned char *data = malloc(size);
  return (uintptr_t)data % alignment == 0 ? data : NULL;
}

void harness_begin(void) {}

void harness_end(uintptr_t top) {
  harness_print_number("instructions", 0);
  harness_print_number("stack", (uint32_t)top);
}

void harness_finish(void) {
  while (allocationCount)
    free(allocations[--allocationCount].data);
}

#else

#include "board.h"

// From sections.ld.
extern unsigned char board_free[], board_free_end[];
extern volatile uint32_t board_stack_bottom[];

static const uint32_t kUnusedStack = 0x7e57ac4b;
// What measuring may take itself. A call that takes no more counts as none.
static const uint32_t kOwnStackBytes = 32;

static unsigned char *allocate(size_t size, size_t alignment) {
  static unsigned char *next = board_free;
  unsigned char *data = next + kFenceBytes;
  while ((uintptr_t)data % (2 * alignment) != alignment)
    ++data;
  next = data + size + kFenceBytes;
  if (next > board_free_end)
    return NULL;
  memset(data - kFenceBytes, kJunk, size + 2 * kFenceBytes);
  return data;
}

void harness_begin(void) {
  uintptr_t top = harness_stack();
  for (volatile uint32_t *word = board_stack_bottom; (uintptr_t)word < top;)
    *word++ = kUnusedStack;
  board_start_counting();
}

void harness_end(uintptr_t top) {
  uint32_t instructions = board_count();
  volatile uint32_t *word = board_stack_bottom;
  while (*word == kUnusedStack)
    ++word;
  harness_print_number("instructions", instructions);
  uint32_t bytes = top - (uintptr_t)word;
  harness_print_number("stack", bytes > kOwnStackBytes ? bytes : 0);
}

void harness_finish(void) {
  for (size_t index = 0; index < allocationCount; ++index) {
    const unsigned char *before = allocations[index].data - kFenceBytes;
    const unsigned char *after = before + kFenceBytes + allocations[index].size;
    for (size_t offset = 0; offset < kFenceBytes; ++offset) {
      if (before[offset] != kJunk || after[offset] != kJunk) {
        harness_print_number("a write went outside allocation", index);
        board_exit(1);
      }
    }
  }
}

#endif

void *harness_allocate(size_t size, size_t alignment) {
  unsigned char *data = allocate(size, alignment);
  if (!data || allocationCount == kMaxAllocations) {
    board_print("out of memory\n");
    board_exit(1);
  }
  allocations[allocationCount].data = data;
  allocations[allocationCount++].size = size;
  harness_spoil(data, size);
  return data;
}

void *harness_copy(const void *data, size_t size, size_t alignment) {
  return memcpy(harness_allocate(size, alignment), data, size);
}

void harness_spoil(void *data, size_t size) { memset(data, kJunk, size); }

void harness_print_number(const char *label, uint32_t number) {
  board_print(label);
  board_print(" ");
  board_print_number(number);
  board_print("\n");
}

void harness_print_bytes(const char *label, const void *data, size_t size) {
  const unsigned char *bytes = data;
  board_print(label);
  board_print(" ");
  while (size) {
    char text[129], *next = text;
    for (; size && next < text + sizeof(text) - 1; --size) {
      *next++ = "0123456789abcdef"[*bytes >> 4];
      *next++ = "0123456789abcdef"[*bytes++ & 15];
    }
    *next = '\0';
    board_print(text);
  }
  board_print("\n");
}
