//===- Report.h - What each module of a model was compiled to ---*- C++ -*-===//

#ifndef QTENSOR_COMPILER_REPORT_H
#define QTENSOR_COMPILER_REPORT_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

#include <string>
#include <vector>

namespace mlir::qtensor {

/// The ops of one module. A module that was folded into another has no row.
struct ReportRow {
  /// The module's path, which is empty for the model itself.
  std::string module;
  std::string ops;
  /// Those of its ops that compute in float, other than its quantizers.
  std::string floatOps;
  /// The element types of its convolutions and matmuls, or else of its
  /// embedding table or its result.
  std::string precision;
  /// Of its result.
  std::string eps;
  /// The same in a word or two, for the table.
  std::string briefEps;
  /// The widths that the ranges need, in the same form as `precision`.
  std::string bits;
  /// Why it is not in integers, if it is not.
  std::string reason;
  /// The matrix instructions that its contractions of integers run on.
  std::string instructions;
  /// Why one of those runs on none, which is several times slower.
  std::string slowReason;
  /// Of the constants that no earlier module reads.
  int64_t weightBytes = 0;
  /// Of its convolutions and matmuls. A loop's body counts once.
  double multiplies = 0;
  double integerMultiplies = 0;
  /// Whether those were counted with a dynamic size at its bound.
  bool isCountedAtBounds = false;
  /// A module with weights is judged by its products with those alone, and an
  /// embedding by its table.
  bool isInteger = true;
  bool hasWeights = false;
  /// Whether it chooses a step at run time that all rows of a batch share.
  bool couplesRows = false;
};

/// Describes entries at the stage `Integer`, in program order. Dynamic sizes
/// are those of the first entry's `inputShapes`, or else at their bounds. The
/// rows of any other entry start with its name.
std::vector<ReportRow>
buildReport(ArrayRef<func::FuncOp> entries,
            ArrayRef<std::vector<int64_t>> inputShapes = {});

/// Adds what the plans in `schedule`, a module of the same model, say.
void addPlans(MutableArrayRef<ReportRow> rows, ModuleOp schedule);

/// Returns a short table of at most 100 columns, with totals. `seconds` and
/// `limits` are empty, or have a time for each row.
std::string formatReport(ArrayRef<ReportRow> rows,
                         ArrayRef<double> seconds = {},
                         ArrayRef<double> limits = {});

} // namespace mlir::qtensor

#endif // QTENSOR_COMPILER_REPORT_H
