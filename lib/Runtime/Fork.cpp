//===- Fork.cpp - What a forked child must not inherit --------------------===//

#include "Fork.h"

#include <pthread.h>

using namespace qtensor;

/// It changes only while its process has one thread.
static uint32_t generation = 0;

uint32_t runtime::getGeneration() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}
