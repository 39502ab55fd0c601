//===- Taps.h - Make a model return its inner values ------------*- C++ -*-===//

#ifndef QTENSOR_COMPILER_TAPS_H
#define QTENSOR_COMPILER_TAPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::qtensor {

/// A value outside any loop. Values are numbered in program order.
struct ValueInfo {
  /// Its op without the dialect, or "input". The last entry is the "return".
  std::string op;
  /// The module's path, which is empty for the model itself.
  std::string module;
  std::vector<size_t> operands;
  /// The step of a quantizer that has only one, and the ends of its range,
  /// counted in steps.
  std::optional<double> step;
  int64_t low = 0;
  int64_t high = 0;
};

std::vector<ValueInfo> listValues(func::FuncOp function);

/// Makes `function` return the values of these numbers after its own results.
LogicalResult addTaps(func::FuncOp function, ArrayRef<size_t> numbers);

} // namespace mlir::qtensor

#endif // QTENSOR_COMPILER_TAPS_H
