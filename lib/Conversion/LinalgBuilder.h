//===- LinalgBuilder.h - What the lowerings to linalg share -----*- C++ -*-===//

#ifndef QTENSOR_LIB_CONVERSION_LINALGBUILDER_H
#define QTENSOR_LIB_CONVERSION_LINALGBUILDER_H

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Transforms/DialectConversion.h"

namespace mlir::qtensor {

RankedTensorType toBuiltinType(QTensorType type);

/// Builds the upstream ops that replace one qtensor op.
class LinalgBuilder : public ImplicitLocOpBuilder {
public:
  LinalgBuilder(Operation *op, OpBuilder &rewriter)
      : ImplicitLocOpBuilder(op->getLoc(), rewriter), op(op) {}

  /// Returns `size` as an index. Symbols are read off the function's arguments.
  OpFoldResult emitSize(Size size);
  SmallVector<OpFoldResult> emitSizes(ArrayRef<Size> sizes);

  Value emitScalar(Type type, double value);
  Value emitConstant(const NDArray &values, Type elementType);
  /// Returns a tensor of the op's result type, with undefined elements.
  Value emitEmptyResult();

  /// Emits a `linalg.generic` that writes to `init`. Its first loops are those
  /// of `init`, and any others in `inputMaps` are reductions. `body` gets the
  /// elements of `inputs`, followed by that of `init`.
  Value emitGeneric(ValueRange inputs, ArrayRef<AffineMap> inputMaps,
                    Value init, function_ref<Value(ValueRange)> body);

  /// Returns the map that broadcasts `tensor`'s axes of size 1.
  AffineMap getBroadcastMap(Value tensor);

  /// Converts an element of a tensor of `type` to the integer type `to`.
  Value emitCodeCast(Value code, QTensorType type, Type to);
  /// Likewise, and subtracts the zero point.
  Value emitCount(Value code, QTensorType type, Type to);

private:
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
void populateReductionPatterns(const TypeConverter &converter,
                               RewritePatternSet &patterns);
void populateMovementPatterns(const TypeConverter &converter,
                              RewritePatternSet &patterns);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CONVERSION_LINALGBUILDER_H
