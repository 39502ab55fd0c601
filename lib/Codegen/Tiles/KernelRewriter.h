//===- KernelRewriter.h - Give a kernel a body of loops ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_KERNELREWRITER_H
#define QTENSOR_LIB_CODEGEN_TILES_KERNELREWRITER_H

#include "TileEmitter.h"
#include "qtensor/Codegen/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

/// Returns the serial loop that `kernel` consists of, or null.
scf::ForOp findSerialLoop(func::FuncOp kernel);

/// Checks that `kernel`, which may be null, has not had its loops generated.
LogicalResult verifyKernel(func::FuncOp kernel, exec::LaunchOp launch);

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
  /// The old body has either this, or a nest for each store.
  scf::ForOp getSerialLoop() const { return findSerialLoop(kernel); }
  ArrayRef<LoopNest> getNests() const { return nests; }

  /// Whether all nests are for one block of rows, which `enterBlock` chooses.
  bool worksByRows() const {
    return exec::LaunchOp(launch).getBlockRows().has_value();
  }
  Size countBlocks() const;
  void enterBlock(Value number);

  int64_t getScratchBytes() const { return scratchBytes; }
  static constexpr int64_t kScratchAlignment = 64;
  /// `memory` must have that many bytes, and that alignment.
  void setScratch(Value memory) { scratch = memory; }

  Value addArgument();
  /// Passes the buffer of `access` as it is.
  Operand pass(const Access &access);
  /// Passes a new constant, and returns a flat memref of its elements.
  Value pass(ElementsAttr value);

private:
  KernelRewriter(func::FuncOp kernel, exec::LaunchOp launch,
                 ArrayRef<Symbol> symbols, bool hasStaticBuffers);

  LogicalResult run(const Target &target, ArrayRef<Symbol> symbols,
                    Generator generate);
  void defineBlock(exec::StoreOp store, ArrayRef<Symbol> taken);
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

  /// The size of each row axis, and the part of it that a block covers.
  SmallVector<Size> rowSizes;
  SmallVector<RowRange> block;
  Value scratch;
  int64_t scratchBytes = 0;
  DenseMap<Value, int64_t> scratchOffsets;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_KERNELREWRITER_H
