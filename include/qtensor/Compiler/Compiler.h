//===- Compiler.h - From a model to a .qtm file -----------------*- C++ -*-===//

#ifndef QTENSOR_COMPILER_COMPILER_H
#define QTENSOR_COMPILER_COMPILER_H

#include "qtensor/Compiler/Pipelines.h"
#include "qtensor/Compiler/Report.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/Support/Timing.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <string>
#include <vector>

namespace mlir::qtensor {

struct CompileOptions {
  /// A file for several targets runs the best that the machine has.
  std::vector<std::string> targets{"cpu"};
  FrontEndOptions frontEnd = {};
  /// Is called on each pass manager before it runs, say to have it print IR.
  std::function<void(PassManager &)> instrument = {};
  /// If this is set, it gets the time of each pass, and of emitting code.
  TimingScope *timing = nullptr;
  /// Whether the context holds nothing but the module. Compiling then frees
  /// each form of the weights once it is done with it.
  bool ownsContext = false;
};

/// Whether `compileFirmware` is what compiles for these targets.
bool isForFirmware(const CompileOptions &options);

std::unique_ptr<MLIRContext> createContext();

/// Drops the mark that some editors put in front of UTF-8 text.
llvm::MemoryBufferRef skipByteOrderMark(llvm::MemoryBufferRef source);

/// Reads a model from MLIR text or bytecode, at any stage up to `Linalg`. The
/// weights of bytecode are not copied, so `source` must outlive their use.
OwningOpRef<ModuleOp> parseModel(llvm::MemoryBufferRef source,
                                 MLIRContext &context);

/// Reduces `module` to its entries, and takes those on to `stage`. `Target` is
/// for the best of the targets.
LogicalResult lowerTo(ModuleOp module, Stage stage,
                      const CompileOptions &options);

/// Returns the report of `module`, and uses that up. It has the plans for the
/// best of the targets, if there is one.
FailureOr<std::vector<ReportRow>>
describeModel(ModuleOp module, const CompileOptions &options,
              ArrayRef<std::vector<int64_t>> inputShapes = {});

/// Returns the contents of a .qtm file. This uses `module` up.
FailureOr<std::string> compile(ModuleOp module, const CompileOptions &options);

/// Returns the assembly of the kernels, for the best of the targets.
FailureOr<std::string> compileToAssembly(ModuleOp module,
                                         const CompileOptions &options);

/// Returns `module` as text, with the passes that would compile it for the best
/// of the targets. `qt-opt --run-reproducer` runs those.
FailureOr<std::string> printReproducer(ModuleOp module,
                                       const CompileOptions &options);

} // namespace mlir::qtensor

#endif // QTENSOR_COMPILER_COMPILER_H
