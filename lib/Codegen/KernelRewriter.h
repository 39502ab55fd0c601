//===- KernelRewriter.h - Give a kernel a body of loops ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_KERNELREWRITER_H
#define QTENSOR_LIB_CODEGEN_KERNELREWRITER_H

#include "TileEmitter.h"
#include "qtensor/Codegen/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

/// Replaces the body of a kernel, and the buffers that its launch passes. The
/// new arguments are those buffers, the run-time sizes, and any that are added.
class KernelRewriter {
public:
  using Generator = function_ref<void(KernelRewriter &, const Target &)>;

  /// Calls `generate` for each kernel of the schedule in `module`.
  static LogicalResult rewriteAll(ModuleOp module, const Target &target,
                                  Generator generate);

  IndexBuilder &getBuilder() { return builder; }
  func::FuncOp getKernel() const { return kernel; }
  exec::LaunchOp getLaunch() const { return launch; }
  /// There is a nest for each store of the old body.
  ArrayRef<LoopNest> getNests() const { return nests; }

  Value addArgument();
  /// Passes the buffer of `access` as it is.
  Operand pass(const Access &access);
  /// Passes a new constant, and returns a flat memref of its elements.
  Value pass(ElementsAttr value);

private:
  KernelRewriter(func::FuncOp kernel, exec::LaunchOp launch,
                 ArrayRef<SymbolAttr> symbols, bool hasStaticBuffers);

  LogicalResult run(const Target &target, Generator generate);
  Value getPassed(Value oldArgument);
  Value viewAs(Value buffer, Type storageType);

  func::FuncOp kernel;
  exec::LaunchOp launch;
  /// Whether a buffer has the type of its largest size, so that it can be
  /// passed as a bare pointer.
  bool hasStaticBuffers;
  Block *body;
  IndexBuilder builder;
  SmallVector<LoopNest, 0> nests;
  SmallVector<Value> buffers;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_KERNELREWRITER_H
