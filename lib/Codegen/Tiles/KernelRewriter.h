//===- KernelRewriter.h - Give a kernel a body of loops ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_KERNELREWRITER_H
#define QTENSOR_LIB_CODEGEN_TILES_KERNELREWRITER_H

#include "../Plan/KernelLoops.h"
#include "TileEmitter.h"
#include "qtensor/Codegen/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

/// Replaces the body of a kernel, and the buffers that its launch passes. The
/// new arguments are those buffers, the run-time sizes, and any that are added.
class KernelRewriter {
public:
  using Generator = function_ref<void(KernelRewriter &)>;

  /// Calls `generate` for each kernel of the schedules in `module`. With
  /// `hasStaticBuffers`, a buffer has the type of its largest size, so that it
  /// can be passed as a bare pointer.
  static LogicalResult rewriteAll(ModuleOp module, const Target &target,
                                  bool hasStaticBuffers, Generator generate);

  IndexBuilder &getBuilder() { return builder; }
  func::FuncOp getKernel() const { return kernel; }
  exec::LaunchOp getLaunch() const { return launch; }
  /// The old body has either this, or a nest for each store.
  scf::ForOp getSerialLoop() const { return findSerialLoop(kernel); }
  ArrayRef<LoopNest> getNests() const { return loops.nests; }
  /// Returns the plan that the store of `nest` has, or null.
  const ContractionPlan *getPlan(const LoopNest &nest) const;

  /// Whether all nests are for one block of rows, which `enterBlock` chooses.
  bool worksByRows() const {
    return exec::LaunchOp(launch).getBlockRows().has_value();
  }
  Size countBlocks() const;
  void enterBlock(Value number);
  /// Returns the rows of that block.
  Size getBlockRows() const {
    return loops.block.empty() ? 1 : loops.block.back().count;
  }

  int64_t getScratchBytes() const { return scratchBytes; }
  static constexpr int64_t kScratchAlignment = 64;
  /// `memory` must have that many bytes, and that alignment.
  void setScratch(Value memory) { scratch = memory; }

  Value addArgument();
  /// Returns memory on the stack, which lasts for the whole kernel.
  Value allocate(int64_t count, Type type);
  /// Passes the buffer of `access` as it is.
  Operand pass(const Access &access);
  /// Passes a new constant, and returns a flat memref of its elements.
  Value pass(ElementsAttr value);
  Operand pass(const PackedConstant &packed);
  /// Passes the packed form of the table that `access` gathers from, if it has
  /// one.
  std::optional<Operand> passPackedTable(const Access &access);
  /// Returns the weights that this kernel and those before it have packed.
  PackedTables &getTables() { return tables; }

private:
  KernelRewriter(func::FuncOp kernel, exec::LaunchOp launch, KernelLoops loops,
                 ArrayRef<Symbol> symbols, bool hasStaticBuffers,
                 PackedTables &tables);

  LogicalResult run(const Target &target, Generator generate);
  Value viewAs(Value buffer, Type storageType);

  func::FuncOp kernel;
  exec::LaunchOp launch;
  KernelLoops loops;
  DenseMap<Operation *, ContractionPlan> plans;
  bool hasStaticBuffers;
  PackedTables &tables;
  Block *body;
  IndexBuilder builder;
  SmallVector<Value> buffers;

  Value scratch;
  int64_t scratchBytes = 0;
  DenseMap<Value, int64_t> scratchOffsets;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_KERNELREWRITER_H
