//===- Contraction.h - Recognize the work in linalg ops ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_PLAN_CONTRACTION_H
#define QTENSOR_LIB_CODEGEN_PLAN_CONTRACTION_H

#include "qtensor/Codegen/Target.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::qtensor {

/// A reduction of an activation with weights, as its indexing maps and its body
/// show it to be: a convolution, a matmul, or anything like them. In a matmul
/// of two activations, the one that gives the columns counts as the weights.
struct Contraction {
  /// Positions among the op's inputs.
  unsigned activation;
  unsigned weights;
  /// The axis of the result along which the weights differ, such as channels.
  std::optional<int64_t> resultAxis = {};
  /// The axis of the activation that is best innermost: the one that is summed
  /// over or, in a depthwise convolution, the one that matches `resultAxis`.
  std::optional<int64_t> activationAxis = {};
  /// The axis of the weights that is summed over along with `activationAxis`.
  std::optional<int64_t> weightsAxis = {};
  /// If the weights are computed, the axis of theirs that matches `resultAxis`,
  /// and the one that must be innermost.
  std::optional<int64_t> weightsColumnAxis = {};
  std::optional<int64_t> weightsInnerAxis = {};
  /// The instruction whose operands the layout has to suit. It is null if the
  /// op does not broadcast narrow integers over `resultAxis`.
  const MatrixInstruction *instruction = nullptr;
  /// The largest activation, if those are unsigned bytes.
  int64_t largestCode = UINT8_MAX;

  /// `isTable` says whether a gather reads some weights too.
  static std::optional<Contraction>
  match(linalg::GenericOp op, const Target &target,
        function_ref<bool(ElementsAttr)> isTable = nullptr);
};

/// The loops of a matmul whose operands are both computed.
struct MatmulLoops {
  /// Fewer would leave most lanes of a vector idle.
  static constexpr int64_t kMinColumns = 8;

  /// The position of the input that gives the columns.
  unsigned weights;
  /// The last loop of the result that only one input has, and that has at
  /// least `kMinColumns`, or a run-time size if it is the very last.
  unsigned columns;

  static std::optional<MatmulLoops> match(linalg::GenericOp op);
};

/// Whether `use` is the sums of a matmul for each block of constant weights,
/// which its user takes in one by one. The two reductions then nest.
bool isSumOfBlock(OpOperand &use);

/// Whether `op` only permutes the axes of its input. Then axis `i` of its
/// result is axis `permutation[i]`.
std::optional<SmallVector<int64_t>> matchTranspose(Operation *op);

/// Returns the bound that `op` declares for the magnitude of its activations,
/// or else `ofType`.
int64_t getLargestCode(Operation *op, int64_t ofType = UINT8_MAX);

/// Whether `op` reads no element of `operand` twice, as a broadcast would.
bool readsEachElementOnce(linalg::GenericOp op, OpOperand *operand);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_PLAN_CONTRACTION_H
