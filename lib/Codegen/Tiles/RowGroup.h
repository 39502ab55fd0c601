//===- RowGroup.h - Kernels that work on the same rows ----------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_ROWGROUP_H
#define QTENSOR_LIB_CODEGEN_TILES_ROWGROUP_H

#include "../Plan/LoopNest.h"
#include "qtensor/Codegen/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

/// A launch, and what its kernel does with the schedule's buffers.
struct Step {
  exec::LaunchOp launch;
  func::FuncOp kernel;
  SetVector<Value> reads = {};
  SetVector<Value> writes = {};
  /// If the kernel can join others, its one store and the loops as they come.
  exec::StoreOp store = {};
  LoopNest nest = LoopNest();
  /// Whether that reduces along rows that are short enough to stay in cache.
  bool reducesRows = false;

  static FailureOr<Step> of(exec::LaunchOp launch, func::FuncOp kernel,
                            const Target &target);
  /// Whether two steps have to keep their order.
  bool conflictsWith(const Step &other) const;
};

/// Steps such that each block of rows can go through all of them by itself.
class RowGroup {
public:
  /// The rows are the results of `seed`, and a block runs along one axis.
  RowGroup(Step &seed, size_t blockAxis);

  /// Adds `step` as the first or the last, if it works on the same rows.
  bool tryAdd(Step &step, bool isFirst);

  ArrayRef<Step *> getSteps() const { return steps; }
  bool conflictsWith(const Step &other) const;
  /// Replaces the steps with one launch, in the place of the last.
  void merge(const Target &target);

private:
  /// Where the rows of an access are, if each lies apart from the others.
  struct Rows {
    SmallVector<Size> strides;
    SmallVector<Size> offset;
    bool operator==(const Rows &) const = default;
  };

  struct Use {
    Value buffer;
    bool isWrite;
    int64_t elementBytes;
    std::optional<Rows> rows;
  };

  SmallVector<Use, 0> getUses(Step &step, ArrayRef<int64_t> axes) const;
  std::optional<SmallVector<int64_t>> findRowAxes(Step &step) const;
  /// Returns the bytes of one row of each buffer that no other step needs.
  llvm::MapVector<Value, int64_t> findPrivateBuffers() const;
  int64_t chooseBlockRows(const Target &target, int64_t privateBytes) const;

  Step &seed;
  SmallVector<Size> sizes;
  SmallVector<Step *> steps;
  DenseMap<Step *, SmallVector<int64_t>> rowAxes;
  SmallVector<Use, 0> uses;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_ROWGROUP_H
