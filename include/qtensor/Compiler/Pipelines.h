//===- Pipelines.h - The compiler's stages ----------------------*- C++ -*-===//

#ifndef QTENSOR_COMPILER_PIPELINES_H
#define QTENSOR_COMPILER_PIPELINES_H

#include "qtensor/Codegen/Target.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::qtensor {

/// The forms that a model goes through, in order.
enum class Stage : uint8_t { Imported, Checked, Integer, Linalg, Target };

struct FrontEndOptions {
  bool strict = false;
  Requantize requantize = Requantize::Float;
  /// Whether float inputs, results and states become integer codes, and no
  /// float may be left. It overrides `requantize`.
  bool codes = false;
};

/// Registers the dialects that our passes read or write, and no others.
void registerDialects(DialectRegistry &registry);

/// Registers our passes and pipelines, and the upstream passes that they use.
void registerPassesAndPipelines();

/// Adds the passes up to `last`, or to `Linalg` if that is earlier. They run on
/// any op, and reach each function within it.
void buildFrontEnd(OpPassManager &pm, Stage last, FrontEndOptions options);

/// These add the last of those: from `Checked` to `Integer`, and on to
/// `Linalg`.
void buildIntegerConversion(OpPassManager &pm, FrontEndOptions options);
void buildLinalgConversion(OpPassManager &pm);

/// Adds the passes from `Linalg` to a schedule whose contractions have plans.
/// The target's own stages follow those.
void buildSchedule(OpPassManager &pm, const Target &target);

} // namespace mlir::qtensor

#endif // QTENSOR_COMPILER_PIPELINES_H
