//===- Movement.cpp - Lower constants and moves to upstream ops -----------===//

#include "LinalgBuilder.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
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

static Value lowerIota(LinalgBuilder &b, IotaOp op, IotaOp::Adaptor) {
  OpFoldResult start = b.emitSize(op.getStart());
  Type type = toBuiltinType(op.getType()).getElementType();
  return b.emitGeneric({}, {}, b.emitEmptyResult(), [&](ValueRange) {
    Value position =
        arith::IndexCastOp::create(b, type, linalg::IndexOp::create(b, 0));
    return b.createOrFold<arith::AddIOp>(position, b.emitInteger(start, type));
  });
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
template <typename OpTy>
static Value lowerCopy(LinalgBuilder &b, OpTy, typename OpTy::Adaptor adaptor) {
  return b.emitElementwise(adaptor.getInput(),
                           [](ValueRange elements) { return elements[0]; });
}

/// Clamping keeps the read inside the tensor even if an argument of the
/// function does not lie in the range that it is declared with.
static Value emitPosition(LinalgBuilder &b, Value index, QTensorType type,
                          OpFoldResult size) {
  Value position;
  if (type.hasCodes()) {
    position = b.emitCount(index, type, b.getWorkingType(type));
  } else {
    index = b.emitLimit(index, arith::CmpFPredicate::OGT, 0);
    index = b.emitLimit(index, arith::CmpFPredicate::OLT, kMaxElements);
    position = arith::FPToSIOp::create(b, b.getI64Type(), index);
  }
  std::optional<int64_t> known = getConstantIntValue(size);
  if (known) {
    // A table with an entry for every byte is safe as it is.
    bool coversAll = type.getElementType().isUnsignedInteger(8) &&
                     type.getGrid().zeroPoint == 0 && *known > UINT8_MAX;
    Interval all = Interval::of(cast<IntegerType>(position.getType()));
    if (!coversAll)
      position = b.emitClamp(position, {0, std::min(*known - 1, all.high)});
  } else {
    Type i64 = b.getI64Type();
    Value last = arith::SubIOp::create(b, b.emitInteger(size, i64),
                                       b.emitScalar(i64, 1));
    position = convertScalarToDtype(b, b.getLoc(), position, i64,
                                    /*isUnsignedCast=*/false);
    position = arith::MinSIOp::create(
        b, arith::MaxSIOp::create(b, position, b.emitScalar(i64, 0)), last);
  }
  return arith::IndexCastOp::create(b, b.getIndexType(), position);
}

static Value lowerGather(LinalgBuilder &b, GatherOp op,
                         GatherOp::Adaptor adaptor) {
  SmallVector<int64_t> shape = op.getInput().getType().getShape();
  Value indices = adaptor.getIndices();
  OpFoldResult size = b.emitSize(op.getInput().getType().getSize(op.getAxis()));
  auto body = [&](ValueRange elements) {
    SmallVector<Value> position;
    for (int64_t axis : llvm::seq(std::ssize(shape))) {
      if (axis == op.getAxis())
        position.push_back(
            emitPosition(b, elements[0], op.getIndices().getType(), size));
      else if (shape[axis] == 1)
        position.push_back(b.create<arith::ConstantIndexOp>(0));
      else
        position.push_back(linalg::IndexOp::create(b, axis));
    }
    return tensor::ExtractOp::create(b, adaptor.getInput(), position);
  };
  return b.emitGeneric(indices, b.getBroadcastMap(indices), b.emitEmptyResult(),
                       body);
}

static Value lowerSlice(LinalgBuilder &b, SliceOp op,
                        SliceOp::Adaptor adaptor) {
  int64_t rank = op.getType().getRank();
  SmallVector<OpFoldResult> offsets(rank, b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(rank, b.getIndexAttr(1));
  offsets[op.getAxis()] = b.emitSize(op.getStart());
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
  patterns.add<LowerOp<ConstantOp, lowerConstant>, LowerOp<IotaOp, lowerIota>,
               LowerOp<ReshapeOp, lowerReshape>,
               LowerOp<TransposeOp, lowerCopy<TransposeOp>>,
               LowerOp<BroadcastOp, lowerCopy<BroadcastOp>>,
               LowerOp<GatherOp, lowerGather>, LowerOp<SliceOp, lowerSlice>,
               LowerOp<ConcatOp, lowerConcat>>(converter,
                                               patterns.getContext());
}
