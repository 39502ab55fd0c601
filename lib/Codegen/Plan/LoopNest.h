//===- LoopNest.h - One store of a kernel, as strided loops -----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_PLAN_LOOPNEST_H
#define QTENSOR_LIB_CODEGEN_PLAN_LOOPNEST_H

#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::qtensor {

/// What a `tensor.extract` adds to its address: an integer that the body of its
/// op computes, times a stride.
struct ComputedIndex {
  Value position;
  Size stride;
  /// That of the axis.
  Size size;
  /// The accesses that `position` depends on.
  SmallVector<unsigned> sources;
};

/// A read or a write whose address is linear in the loop indices, but for one
/// computed index at most.
struct Access {
  /// The kernel's argument, or its scratch. With none, this is a counter: what
  /// it reads is its own address.
  Value buffer;
  Type elementType;
  Type storageType;
  /// Like the strides, in elements of `storageType`. It is the sum of these.
  SmallVector<Size> offset;
  /// One for each loop.
  SmallVector<Size> strides;
  /// The buffer's contents, if it is a constant, and is gathered from or has
  /// static addresses.
  ElementsAttr constant;
  /// Whether a `tensor.extract` reads it. Such a constant keeps its layout.
  bool isGathered = false;
  std::optional<ComputedIndex> computed = {};
  /// Whether a kernel may read a little past the end of the buffer.
  bool mayOverread = false;
  /// Whether the buffer is a state, which no cache is likely to hold still.
  bool isState = false;

  bool dependsOn(unsigned loop) const { return strides[loop] != 0; }
  int64_t getStaticOffset() const {
    return offset.empty() ? 0 : offset.front().getStatic();
  }
};

/// How one element is computed: it is loaded, is a constant scalar, or is the
/// body of `op` applied to `operands`. An operand that the body does not read
/// is none of these. A reduction's last operand is its first value.
struct Expression {
  std::optional<unsigned> access;
  Value scalar;
  linalg::LinalgOp op;
  std::vector<Expression> operands;
  /// The access of each `tensor.extract` in the body of `op`, and the counter
  /// of each cast of a loop's index or of a size.
  llvm::SmallDenseMap<Operation *, unsigned, 1> gathers;

  bool isReduction() const {
    return op && linalg::LinalgOp(op).getNumReductionLoops() != 0;
  }
  /// Returns the outermost reduction in this expression. There is one at most.
  const Expression *findReduction() const;
  /// Returns the reduction that gives this one its first input, if any does.
  const Expression *findNested() const {
    return operands.front().isReduction() ? &operands.front() : nullptr;
  }
};

/// The part of an axis that one block of rows covers.
struct RowRange {
  Size start;
  Size count;
};

/// A line of a processor's caches.
constexpr int64_t kLineBytes = 64;

/// Returns how far apart scratch memory keeps rows of `length` elements.
/// Vectors that cross a line of the cache would take twice the time.
Size getScratchPitch(Size length, int64_t elementBytes);

/// A `qtexec.store` and the linalg ops that feed it, in one iteration space.
/// Indexing maps and views are composed into strides, so that what follows
/// needs to know nothing of windows, groups, layouts or broadcasts.
///
/// Parallel loops come first, ordered by the output's strides. The reductions
/// keep their order, which decides how float sums round. No loop has size 1,
/// and loops that all accesses walk as one are merged.
struct LoopNest {
  exec::StoreOp store;
  SmallVector<Size> sizes;
  unsigned numParallelLoops = 0;
  /// The last loops, which belong to a nested reduction.
  unsigned numNestedLoops = 0;
  /// The first is the output.
  SmallVector<Access, 0> accesses;
  Expression value;

  /// `buffers` are what the kernel is launched with. With a `block`, the nest
  /// covers that part of the store's `row_axes`.
  static FailureOr<LoopNest> build(exec::StoreOp store, ValueRange buffers,
                                   ArrayRef<RowRange> block = {});
  /// Likewise, but leaves the loops as they come: the store's axes, and then
  /// the others.
  static FailureOr<LoopNest> describe(exec::StoreOp store, ValueRange buffers);

  const Access &getOutput() const { return accesses.front(); }
  /// Returns the accesses that the reduction reads in each of its steps. Those
  /// of a nested one come first.
  SmallVector<unsigned> getStepAccesses() const;
  /// Whether the computed index of `access` can change along `loop`.
  bool isScattered(const Access &access, unsigned loop) const {
    return access.computed &&
           llvm::any_of(access.computed->sources, [&](unsigned source) {
             return accesses[source].dependsOn(loop);
           });
  }
  auto getParallelLoops() const { return llvm::seq(numParallelLoops); }
  auto getReductionLoops() const {
    return llvm::seq<unsigned>(numParallelLoops, sizes.size());
  }
  /// Returns the number of iterations of `loops` together.
  template <typename Loops>
  Size getTripCount(const Loops &loops) const {
    Size count;
    for (unsigned loop : loops)
      count = count * sizes[loop];
    return count;
  }
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_PLAN_LOOPNEST_H
