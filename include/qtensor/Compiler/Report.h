//===- Report.h - What each module of a model was compiled to ---*- C++ -*-===//

#ifndef QTENSOR_COMPILER_REPORT_H
#define QTENSOR_COMPILER_REPORT_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <string>
#include <vector>

namespace mlir::qtensor {

/// The ops of one module. A module that was folded into another has no row.
struct ReportRow {
  /// The module's path, which is empty for the model itself.
  std::string module;
  std::string ops;
  /// The element types of its convolutions and matmuls, or else of its result.
  std::string precision;
  /// Of its result.
  std::string eps;
  /// The widths that the ranges need, in the same form as `precision`.
  std::string bits;
  /// Why it computes in float, if it does.
  std::string reason;
  bool isInteger = true;
  bool hasWeights = false;
};

/// Describes a function at the stage `Integer`, in program order.
std::vector<ReportRow> buildReport(func::FuncOp function);

/// Returns a table. `seconds` and `limits` are empty, or have a time for each
/// row.
std::string formatReport(ArrayRef<ReportRow> rows,
                         ArrayRef<double> seconds = {},
                         ArrayRef<double> limits = {});

} // namespace mlir::qtensor

#endif // QTENSOR_COMPILER_REPORT_H
