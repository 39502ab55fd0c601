//===- Steps.h - What the ways to compile share -----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_COMPILER_STEPS_H
#define QTENSOR_LIB_COMPILER_STEPS_H

#include "qtensor/Compiler/Compiler.h"

namespace mlir::qtensor {

/// Returns the distinct targets in `options`, the best first.
FailureOr<SmallVector<const Target *>> getTargets(const CompileOptions &options,
                                                  Location loc);

/// Returns the front end's options, with what the targets imply.
FrontEndOptions getFrontEnd(const CompileOptions &options);

TimingScope startTiming(const CompileOptions &options, StringRef name);

/// Runs the passes that `build` adds, and times them under `name`.
LogicalResult runPasses(StringRef name, ModuleOp module,
                        const CompileOptions &options,
                        function_ref<void(OpPassManager &)> build);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_COMPILER_STEPS_H
