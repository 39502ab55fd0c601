// What the programs of harness.py need, on a board or on the host.

#ifndef HARNESS_H
#define HARNESS_H

#include <stddef.h>
#include <stdint.h>

// Returns memory that holds junk, and has no more alignment than is asked for.
void *harness_allocate(size_t size, size_t alignment);

// Returns a copy of `data` in such memory.
void *harness_copy(const void *data, size_t size, size_t alignment);

// Overwrites memory with junk.
void harness_spoil(void *data, size_t size);

// Each prints a line that starts with `label`.
void harness_print_number(const char *label, uint32_t number);
void harness_print_bytes(const char *label, const void *data, size_t size);

// These go around a call, and print its instructions and its bytes of stack.
// `top` is the caller's stack pointer. On the host, both numbers are 0.
void harness_begin(void);
void harness_end(uintptr_t top);

// Exits with an error if anything has written next to an allocation.
void harness_finish(void);

static inline __attribute__((always_inline)) uintptr_t harness_stack(void) {
  uintptr_t top = 0;
#if !__STDC_HOSTED__ && defined(__arm__)
  __asm__ volatile("mov %0, sp" : "=r"(top));
#elif !__STDC_HOSTED__
  __asm__ volatile("mv %0, sp" : "=r"(top));
#endif
  return top;
}

#endif // HARNESS_H
