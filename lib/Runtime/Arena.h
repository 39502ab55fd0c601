//===- Arena.h - Memory that comes back when it is idle ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_ARENA_H
#define QTENSOR_LIB_RUNTIME_ARENA_H

#include "Memory.h"

namespace qtensor::runtime {

/// Memory that holds nothing from one call to the next. The pages of a large
/// one go back to the system once no call has needed them for a few seconds.
/// Its address stays, so nothing has to be placed again.
class Arena {
public:
  Arena() = default;
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena();

  char *data() const { return memory.data(); }
  size_t size() const { return memory.size(); }

  /// Makes room for `bytes`, which keep their contents until `release`. The
  /// address changes only if there was less room.
  void claim(size_t bytes);
  void release();

private:
  Memory memory;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_ARENA_H
