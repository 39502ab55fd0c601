//===- LinalgBuilder.h - What the lowerings to linalg share -----*- C++ -*-===//

#ifndef QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_LINALGBUILDER_H
#define QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_LINALGBUILDER_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::qtensor {

/// Builds the upstream ops that replace one qtensor op.
class LinalgBuilder : public ImplicitLocOpBuilder {
public:
  LinalgBuilder(Operation *op, OpBuilder &rewriter)
      : ImplicitLocOpBuilder(op->getLoc(), rewriter), op(op) {}

  /// Returns `size` as an index. Symbols are read off the tensors that have
  /// them.
  OpFoldResult emitSize(Size size);
  SmallVector<OpFoldResult> emitSizes(ArrayRef<Size> sizes);

  Value emitScalar(Type type, double value);
  /// Converts what `emitSize` has given to an integer `type`.
  Value emitInteger(OpFoldResult size, Type type);
  Value emitConstant(const TypedArray &values);
  Value emitConstant(const NDArray &values, Type elementType) {
    return emitConstant(values.narrow(elementType));
  }
  /// Returns a tensor of the op's result type, with undefined elements.
  Value emitEmptyResult();

  /// Emits a `linalg.generic` that writes to `init`. Its first loops are those
  /// of `init`, and any others in `inputMaps` are reductions. `body` gets the
  /// elements of `inputs`, followed by that of `init`.
  Value emitGeneric(ValueRange inputs, ArrayRef<AffineMap> inputMaps,
                    Value init, function_ref<Value(ValueRange)> body);

  /// Emits the op's result from `inputs`, indexed by its dimension rule.
  Value emitElementwise(ValueRange inputs,
                        function_ref<Value(ValueRange)> body);

  /// Returns the map that broadcasts `tensor`'s axes of size 1.
  AffineMap getBroadcastMap(Value tensor);

  /// Converts an element of a tensor of `type` to the integer type `to`.
  Value emitCodeCast(Value code, QTensorType type, Type to);
  /// Likewise, and subtracts the zero point.
  Value emitCount(Value code, QTensorType type, Type to);
  /// Adds `amount` to `value`, which gives a code of `type`, and narrows it.
  Value emitStoredCode(Value value, int64_t amount, QTensorType type);
  /// Returns an integer type that holds the codes of `type`, zero point or not.
  Type getWorkingType(QTensorType type);

  /// Returns the float `value` if it compares to `bound` by `keep`, and else
  /// `bound`.
  Value emitLimit(Value value, arith::CmpFPredicate keep, double bound);
  Value emitClamp(Value integer, Interval bounds);
  /// Turns an element of a tensor of `type` into an index of an axis of `size`.
  /// Clamping keeps that inside the axis even if an argument of the function
  /// does not lie in the range that it is declared with.
  Value emitPosition(Value index, QTensorType type, OpFoldResult size);
  /// These take elements of a tensor of `type`.
  Value emitMax(QTensorType type, Value lhs, Value rhs);
  Value emitIsNonzero(Value element, QTensorType type);
  /// Applies a float op, in f32 if the operands are halves.
  template <typename OpTy>
  Value emitInF32(Value lhs, Value rhs) {
    Value left = emitWidenedHalf(lhs), right = emitWidenedHalf(rhs);
    Value result = OpTy::create(*this, left, right);
    return left == lhs ? result
                       : arith::TruncFOp::create(*this, lhs.getType(), result);
  }

private:
  Value emitWidenedHalf(Value element);

  Operation *op;
};

/// A pattern that replaces `OpTy` with the value that `Lower` builds.
template <typename OpTy,
          Value (*Lower)(LinalgBuilder &, OpTy, typename OpTy::Adaptor)>
struct LowerOp final : OpConversionPattern<OpTy> {
  using OpConversionPattern<OpTy>::OpConversionPattern;

  LogicalResult
  matchAndRewrite(OpTy op, typename OpTy::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    LinalgBuilder builder(op, rewriter);
    rewriter.replaceOp(op, Lower(builder, op, adaptor));
    return success();
  }
};

void populateElementwisePatterns(const TypeConverter &converter,
                                 RewritePatternSet &patterns);
void populateQuantizerPatterns(const TypeConverter &converter,
                               RewritePatternSet &patterns);
void populateReductionPatterns(const TypeConverter &converter,
                               RewritePatternSet &patterns);
void populateSortPatterns(const TypeConverter &converter,
                          RewritePatternSet &patterns);
void populateUpdatePatterns(const TypeConverter &converter,
                            RewritePatternSet &patterns);
void populateControlPatterns(const TypeConverter &converter,
                             RewritePatternSet &patterns);
void populateMovementPatterns(const TypeConverter &converter,
                              RewritePatternSet &patterns);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CONVERSION_QTENSORTOLINALG_LINALGBUILDER_H
