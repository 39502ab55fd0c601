//===- Memory.h - Large, aligned blocks of memory ---------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_MEMORY_H
#define QTENSOR_LIB_RUNTIME_MEMORY_H

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string_view>

namespace qtensor::runtime {

/// Uninitialized memory for weights or an arena, on huge pages if it is large.
class Memory {
public:
  Memory() = default;
  explicit Memory(size_t size);

  char *data() const { return bytes.get(); }
  size_t size() const { return length; }
  std::string_view view() const { return {data(), size()}; }

  /// Makes room for at least `size` bytes, and may lose the contents.
  void growTo(size_t size);

private:
  struct Free {
    void operator()(char *pointer) const { std::free(pointer); }
  };

  std::unique_ptr<char, Free> bytes;
  size_t length = 0;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_MEMORY_H
