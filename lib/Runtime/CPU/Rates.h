//===- Rates.h - How fast a launch could be ---------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_RATES_H
#define QTENSOR_LIB_RUNTIME_CPU_RATES_H

#include "../Model.h"
#include "ThreadPool.h"
#include "Work.h"

namespace qtensor::runtime {

/// What all threads of a pool can do in a second.
struct Rates {
  double integerProducts;
  double floatProducts;
  /// The bytes that they read of the model's weights, and of memory as large as
  /// its arena. Either may fit in a cache.
  double weightBytes;
  double arenaBytes;

  static Rates measure(const Model &model, size_t arenaSize, ThreadPool &pool);

  qt_limit getLimit(const Work &work) const;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_RATES_H
