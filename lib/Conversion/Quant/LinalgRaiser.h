//===- LinalgRaiser.h - Linalg ops as qtensor ops ---------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CONVERSION_QUANT_LINALGRAISER_H
#define QTENSOR_LIB_CONVERSION_QUANT_LINALGRAISER_H

#include "qtensor/Import/Builder/Emitter.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::qtensor {

/// Returns a builtin tensor as a qtensor one, or null if it has no such form.
using GetQTensor = function_ref<Value(OpBuilder &, Value)>;

/// Builds the qtensor ops that compute the result of a linalg or tensor op.
/// It reads indexing maps and bodies, so named and generic ops are alike to it.
/// A method returns null for what it does not know, and may leave dead ops.
class LinalgRaiser : private Emitter {
public:
  /// Builds in front of `op`.
  LinalgRaiser(Operation *op, GetQTensor getQTensor)
      : Emitter(op->getLoc(), op->getBlock(), op->getIterator()),
        getQTensor(getQTensor) {}

  Value raise(Operation *op);

private:
  /// A tensor, with the loop that indexes each of its axes.
  struct Indexed {
    Value tensor;
    SmallVector<unsigned> loops;
  };

  /// Also raises the moves that give `value`, such as a bias's broadcast.
  Value read(Value value);
  /// Likewise, for a reader that broadcasts, and so takes any axis of size 1.
  Value readUnbroadcast(Value value);
  /// Needs each index to be a loop, or else 0.
  Indexed readIndexed(linalg::LinalgOp op, OpOperand *operand);
  /// Gives `source` an axis for each group of loops, which it need not have.
  Value arrange(const Indexed &source, ArrayRef<SmallVector<unsigned>> groups);
  Value arrangeAsResult(linalg::LinalgOp op, const Indexed &source);

  Value raiseStructured(linalg::LinalgOp op);
  Value raiseElementwise(linalg::LinalgOp op);
  Value raiseScalar(Operation *op, function_ref<Value(Value)> getOperand);
  Value raiseSelect(arith::SelectOp op, function_ref<Value(Value)> getOperand);

  /// These leave out the first value of the reduction. `pooling` is empty for a
  /// sum of products.
  Value raiseReduction(linalg::LinalgOp op, std::optional<PoolKind> pooling);
  Value raiseWindows(linalg::LinalgOp op, std::optional<PoolKind> pooling);

  Value raiseMove(tensor::CollapseShapeOp op);
  Value raiseMove(tensor::ExpandShapeOp op);
  Value raiseMove(tensor::ExtractSliceOp op);
  Value raiseMove(tensor::ConcatOp op);
  Value raiseMove(tensor::PadOp op);

  GetQTensor getQTensor;
};

/// Whether `op` reshapes or slices a tensor of `!quant.uniform`.
bool reshapesCodes(Operation *op);

/// Returns the number that `value` is, or that all of its elements are.
std::optional<double> matchSplat(Value value);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CONVERSION_QUANT_LINALGRAISER_H
