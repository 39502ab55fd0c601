//===- npy.cpp - Fuzz the reader of .npy files ----------------------------===//

#include "Npy.h"

#include <cassert>
#include <stdexcept>

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  try {
    [[maybe_unused]] qtensor::Array array = qtensor::parseNpy({data, size});
    assert(array.bytes.size() <= size && "the elements must be the file's");
  } catch (const std::runtime_error &) {
    // This is how a file is refused.
  }
  return 0;
}
