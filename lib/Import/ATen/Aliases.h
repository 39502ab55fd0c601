//===- Aliases.h - Writes to memory that tensors share ----------*- C++ -*-===//
//
// The IR has values, and PyTorch has memory. A view is a chain of reshapes,
// transposes, slices and labels from the contents of its memory. A write runs
// the chain backwards to give new contents, and other views replay theirs on
// those.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_IMPORT_ATEN_ALIASES_H
#define QTENSOR_LIB_IMPORT_ATEN_ALIASES_H

#include "qtensor/Import/Builder/Emitter.h"
#include "qtensor/Import/Node.h"

namespace mlir::qtensor::aten {

struct Memory {
  Value contents;
  /// Whether PyTorch is known to lay `contents` out in row-major order.
  bool isRowMajor;
  /// On the clock of `Aliases`.
  unsigned createdAt;
  unsigned lastReadAt = 0;
  /// Whether a reader still holds it as a constant, and would miss a write.
  bool isConstant = false;
  /// Whether it is the caller's, who would miss a write.
  bool isInput = false;

  /// Views are replayed after this op, if the last write emitted any.
  Operation *lastWrite = nullptr;
  /// The others that may be the same memory, though only a run would tell.
  std::vector<Memory *> maybeSame = {};
  /// A write to one of those, since which `contents` cannot be relied on.
  std::optional<Location> spoiledBy = {};
};

/// Returns `base` with `part` at `positions` along `axis`.
Value scatter(Emitter &emitter, Value base, int64_t axis,
              ArrayRef<int64_t> positions, Value part);

/// Returns `base` with `update` in place of `view`, which is a view of it.
Value writeThroughView(Emitter &emitter, Value base, Value view, Value update);

constexpr llvm::StringLiteral kWritesInputMessage =
    "this writes to an input, and a compiled model cannot change its caller's "
    "tensors; clone the input first, or use the out-of-place op";

class Aliases {
public:
  void giveOwnMemory(Tensor &tensor, bool isRowMajor);
  static void share(const Tensor &source, Tensor &view);
  /// Notes that the memory of two tensors may or may not be the same.
  static void mayShare(const Tensor &first, const Tensor &second);

  /// Whether PyTorch holds `tensor` densely in row-major order, if that is
  /// known.
  static std::optional<bool> isContiguous(const Tensor &tensor);
  /// Whether PyTorch could give `source` the shape of `result` with no copy.
  static std::optional<bool> canView(const Tensor &source,
                                     const Tensor &result);

  /// Brings `tensor` up to date with the writes to its memory.
  LogicalResult read(Tensor &tensor, Location loc) const;
  LogicalResult write(Emitter &emitter, Tensor &target, Value update) const;

  /// A scope is one side of a branch, or with no `condition` a loop's body.
  void enterScope(Value condition) { scopes.push_back({condition, ++clock}); }
  void leaveScope() { scopes.pop_back(); }
  /// Whether `tensor` is older than the branch or the loop that is being
  /// imported.
  bool isFromOutside(const Tensor &tensor) const {
    return !scopes.empty() &&
           tensor.memory->createdAt < scopes.back().enteredAt;
  }
  /// Returns the condition of each branch that is being imported.
  SmallVector<Value> getConditions() const;

private:
  struct Scope {
    Value condition;
    unsigned enteredAt;
  };

  LogicalResult spoilAliases(Emitter &emitter, Memory &written) const;

  /// Memory outlives its tensors, since it may link others that live on.
  std::vector<std::shared_ptr<Memory>> memories;
  SmallVector<Scope> scopes;
  unsigned clock = 0;
};

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_ATEN_ALIASES_H
