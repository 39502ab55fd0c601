//===- Movement.cpp - Lower constants and moves to upstream ops -----------===//

#include "LinalgBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qtensor;

static Value lowerConstant(LinalgBuilder &b, ConstantOp op,
                           ConstantOp::Adaptor) {
  RankedTensorType type = toBuiltinType(op.getType());
  if (op.getValue().getType() == type)
    return arith::ConstantOp::create(b, cast<TypedAttr>(op.getValue()));
  return b.emitConstant(NDArray::fromAttr(op.getValue()),
                        type.getElementType());
}

/// Returns the reassociation between `rank` axes and `flatRank`, which is 1, or
/// 0 if all of those axes have size 1.
static SmallVector<ReassociationIndices> getFlattening(int64_t rank,
                                                       int64_t flatRank) {
  return SmallVector<ReassociationIndices>(flatRank,
                                           llvm::to_vector<2>(llvm::seq(rank)));
}

/// Goes through a flat tensor. Upstream's canonicalizer composes the two steps.
static Value lowerReshape(LinalgBuilder &b, ReshapeOp op,
                          ReshapeOp::Adaptor adaptor) {
  int64_t inputRank = op.getInput().getType().getRank();
  int64_t rank = op.getType().getRank();
  int64_t flatRank = std::min<int64_t>({inputRank, rank, 1});
  Value flat = adaptor.getInput();
  if (inputRank != flatRank)
    flat = tensor::CollapseShapeOp::create(b, flat,
                                           getFlattening(inputRank, flatRank));
  if (rank == flatRank)
    return flat;
  return tensor::ExpandShapeOp::create(b, toBuiltinType(op.getType()), flat,
                                       getFlattening(rank, flatRank),
                                       b.emitSizes(op.getType().getSizes()));
}

/// A generic, unlike `linalg.transpose`, fuses into the maps of its neighbours.
static Value lowerTranspose(LinalgBuilder &b, TransposeOp op,
                            TransposeOp::Adaptor adaptor) {
  return b.emitGeneric(adaptor.getInput(), op.getDimRule()->operandMaps,
                       b.emitEmptyResult(),
                       [](ValueRange elements) { return elements[0]; });
}

static Value lowerSlice(LinalgBuilder &b, SliceOp op,
                        SliceOp::Adaptor adaptor) {
  int64_t rank = op.getType().getRank();
  SmallVector<OpFoldResult> offsets(rank, b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(rank, b.getIndexAttr(1));
  offsets[op.getAxis()] = b.getIndexAttr(op.getStart());
  strides[op.getAxis()] = b.getIndexAttr(op.getCount() == 1 ? 1 : op.getStep());
  return tensor::ExtractSliceOp::create(b, adaptor.getInput(), offsets,
                                        b.emitSizes(op.getType().getSizes()),
                                        strides);
}

static Value lowerConcat(LinalgBuilder &b, ConcatOp op,
                         ConcatOp::Adaptor adaptor) {
  return tensor::ConcatOp::create(b, op.getAxis(), adaptor.getInputs());
}

void qtensor::populateMovementPatterns(const TypeConverter &converter,
                                       RewritePatternSet &patterns) {
  patterns
      .add<LowerOp<ConstantOp, lowerConstant>, LowerOp<ReshapeOp, lowerReshape>,
           LowerOp<TransposeOp, lowerTranspose>, LowerOp<SliceOp, lowerSlice>,
           LowerOp<ConcatOp, lowerConcat>>(converter, patterns.getContext());
}
