//===- Share.h - One thread's part of a loop --------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_SHARE_H
#define QTENSOR_LIB_CODEGEN_CPU_SHARE_H

#include "../Tiles/IndexBuilder.h"

namespace mlir::qtensor {

/// One of `numThreads` threads.
struct Share {
  Value thread;
  /// LLVM must not learn that this is positive. Its strength reduction would
  /// then recompute what depends on the division in the innermost loops.
  Value numThreads;

  /// Returns the first of `count` items that this thread takes, and their end.
  /// Each takes one stretch, so it tends to read what it wrote before.
  std::pair<Value, Value> getStretch(IndexBuilder &b, Value count) const {
    return {b.div(b.mul(count, thread), numThreads),
            b.div(b.mul(count, b.add(thread, b.size(1))), numThreads)};
  }

  void forEach(IndexBuilder &b, Value count,
               function_ref<void(Value)> body) const {
    auto [begin, end] = getStretch(b, count);
    b.loop(begin, end, body);
  }
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_SHARE_H
