//===- FunctionScope.h - Work among other dialects --------------*- C++ -*-===//
//
// Passes refine the types of qtensor ops, and an op of another dialect, such as
// a call or an `scf.for`, needs its operands' types to stay. So while a pass
// runs, each such operand comes from a `qtensor.cast`, its pin. Afterwards, the
// casts that change nothing are erased.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_DIALECT_QTENSOR_TRANSFORMS_FUNCTIONSCOPE_H
#define QTENSOR_DIALECT_QTENSOR_TRANSFORMS_FUNCTIONSCOPE_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qtensor {

/// What a pass requires of the qtensor ops that it meets. Each includes the
/// ones before it.
enum class Precondition : uint8_t { None, Positional, EpsInferred };

/// Whether `function` has any qtensor tensor. Passes leave others as they are.
bool hasQTensors(func::FuncOp function);

/// Returns the outermost functions, at or within `root`, that have qtensor
/// tensors. Reports qtensor ops outside of those, and an unmet `precondition`.
FailureOr<SmallVector<func::FuncOp>> getFunctions(Operation *root,
                                                  Precondition precondition);

inline bool returnsFromOneBlock(func::FuncOp function) {
  return function.getBody().hasOneBlock() &&
         isa<func::ReturnOp>(function.front().back());
}

/// Knows which functions something may call, or refer to in another way.
class FunctionUses {
public:
  explicit FunctionUses(Operation *root);

  bool isUsed(func::FuncOp function) const;
  /// Whether the type of `function` may follow from its arguments and from what
  /// its one block returns.
  bool mayRetype(func::FuncOp function) const {
    return returnsFromOneBlock(function) && !isUsed(function);
  }

private:
  DenseSet<StringAttr> names;
  /// Whether the root is a function, beside ops that a pass must not look at.
  bool mayHaveUnseenUses = false;
};

/// Calls `transform` while the types that other dialects see are pinned. If
/// `mayRetype`, the function's own are not, and it gets those that it ends
/// with.
LogicalResult withPinnedTypes(func::FuncOp function, bool mayRetype,
                              function_ref<LogicalResult()> transform);

/// Does that for each of `getFunctions`. All are tried, even if one fails.
LogicalResult
transformFunctions(Operation *root, Precondition precondition,
                   function_ref<LogicalResult(func::FuncOp)> transform);

/// Likewise, and applies `patterns` greedily.
LogicalResult rewriteFunctions(Operation *root, Precondition precondition,
                               RewritePatternSet &&patterns);

/// Whether `op` is a cast whose type must stay as it is.
bool isPin(Operation *op);

/// Calls `fn` on the ops in `region`, each after those that it reads and before
/// those in its own regions. It may insert ops, which are not visited.
void walkInOrder(Region &region, function_ref<void(Operation *)> fn);

/// Erases the qtensor ops in `root` whose results are not needed.
void eraseDeadOps(Operation *root);

/// Sets the type of `function` from its arguments and what it returns.
void refreshSignature(func::FuncOp function);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_TRANSFORMS_FUNCTIONSCOPE_H
