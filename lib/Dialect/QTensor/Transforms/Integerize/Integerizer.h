//===- Integerizer.h - Rebuild one function on codes ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_INTEGERIZER_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_INTEGERIZER_H

#include "Table.h"
#include "TensorMap.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

namespace mlir::qtensor {

/// Forms.cpp says what each op becomes, and Integerize.cpp walks the function.
class Integerizer {
public:
  Integerizer(func::FuncOp function, Requantize requantize, bool givesCodes)
      : function(function), builder(function.getLoc(), function.getContext()),
        avoidsFloat(givesCodes || requantize == Requantize::Integer),
        givesCodes(givesCodes), tensors(builder, avoidsFloat, givesCodes) {}

  void run(bool mayRetype);

private:
  // Each returns the form of the op's result, or nothing if it stays in float.
  MaybeForm visit(Operation *op);
  MaybeForm visit(ConstantOp op);
  MaybeForm visit(QuantizeOp op);
  MaybeForm visit(AddOp op);
  MaybeForm visit(MulOp op);
  MaybeForm visit(DivOp op);
  MaybeForm visit(RoundOp op);
  MaybeForm visit(CompareOp op);
  MaybeForm visit(ScatterOp op);
  /// Likewise, but may also approximate the function that `op` ends.
  MaybeForm visitOrApproximate(Operation *op);
  MaybeForm visitAccumulation(Operation *op);
  MaybeForm visitCopy(Operation *op);
  bool readsApproximated(Operation *op) const {
    return llvm::any_of(op->getOperands(),
                        [&](Value own) { return approximated.contains(own); });
  }
  MaybeForm multiplyOut(MulOp op);
  MaybeForm quantizeThenClamp(QuantizeOp op);
  void visitOps(llvm::iterator_range<Block::iterator> ops);
  void visitRegion(Region &region);
  void keepInPlace(Operation *op);
  void visitLoop(WhileOp old);
  Value emitOperand(OpOperand &use);
  Value emitResultCodes(Value old);
  /// Returns the codes that `op` gives, if its input is in integers already.
  Value emitCodesFromIntegers(Operation *op);
  void cloneAsItIs(Operation *op);

  Value emitAccumulation(Operation *op, ValueRange codes, ArrayRef<Axis> axes);
  AffineForm emitLookup(const Table &table, QuantizerAttr quantizer);
  MaybeForm withConstant(Value old, Value constant,
                         MaybeForm (AffineForm::*apply)(const NDArray &) const);

  func::FuncOp function;
  ImplicitLocOpBuilder builder;
  bool avoidsFloat;
  /// Whether the results are codes too, so that nothing is left in float.
  bool givesCodes;
  TensorMap tensors;
  /// The tensors that an approximated function or product leads to, up to a
  /// quantizer.
  DenseSet<Value> approximated;
  SmallVector<Operation *> replaced;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_INTEGERIZER_H
