//===- Movement.cpp - Lower constants and moves to upstream ops -----------===//

#include "LinalgBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qtensor;

static Value lowerConstant(LinalgBuilder &b, ConstantOp op,
                           ConstantOp::Adaptor) {
  RankedTensorType type = op.getType().getBuiltinType();
  if (op.getValue().getType() == type)
    return arith::ConstantOp::create(b, cast<TypedAttr>(op.getValue()));
  return b.emitConstant(
      TypedArray::fromAttr(op.getValue()).bitcast(type.getElementType()));
}

static Value lowerIota(LinalgBuilder &b, IotaOp op, IotaOp::Adaptor) {
  OpFoldResult start = b.emitSize(op.getStart());
  Type type = op.getType().getBuiltinType().getElementType();
  return b.emitGeneric({}, {}, b.emitEmptyResult(), [&](ValueRange) {
    Value position =
        arith::IndexCastOp::create(b, type, linalg::IndexOp::create(b, 0));
    return b.createOrFold<arith::AddIOp>(position, b.emitInteger(start, type));
  });
}

namespace {
/// Runs of axes of a reshape's input and of its result, each pair of which has
/// the same elements.
struct AxisGroups {
  SmallVector<ReassociationIndices> input, result;
};
} // namespace

/// Returns as many groups as there can be, since a strided tensor is copied
/// wherever its axes must be merged.
static AxisGroups groupAxes(ArrayRef<Size> input, ArrayRef<Size> result) {
  AxisGroups groups;
  size_t inputEnd = 0, resultEnd = 0;
  auto endGroup = [&](size_t inputAxis, size_t resultAxis) {
    auto takeUpTo = [](size_t &start, size_t end) {
      return llvm::to_vector<2>(
          llvm::seq<int64_t>(std::exchange(start, end), end));
    };
    groups.input.push_back(takeUpTo(inputEnd, inputAxis));
    groups.result.push_back(takeUpTo(resultEnd, resultAxis));
  };
  if (input.empty() || result.empty())
    return groups;
  bool isEmpty = getProduct(input) == 0;
  for (size_t from = 1; from < input.size() && !isEmpty; ++from)
    for (size_t to = resultEnd + 1; to < result.size() && inputEnd < from; ++to)
      if (getProduct(input.take_front(from)) ==
          getProduct(result.take_front(to)))
        endGroup(from, to);
  endGroup(input.size(), result.size());
  return groups;
}

static Value lowerReshape(LinalgBuilder &b, ReshapeOp op,
                          ReshapeOp::Adaptor adaptor) {
  SmallVector<Size> inputSizes = op.getInput().getType().getSizes();
  SmallVector<Size> sizes = op.getType().getSizes();
  AxisGroups groups = groupAxes(inputSizes, sizes);
  Value merged = adaptor.getInput();
  if (groups.input.size() != inputSizes.size())
    merged = tensor::CollapseShapeOp::create(b, merged, groups.input);
  if (groups.result.size() == sizes.size())
    return merged;
  return tensor::ExpandShapeOp::create(b, op.getType().getBuiltinType(), merged,
                                       groups.result, b.emitSizes(sizes));
}

/// A generic, unlike `linalg.transpose`, fuses into the maps of its neighbours.
template <typename OpTy>
static Value lowerCopy(LinalgBuilder &b, OpTy, typename OpTy::Adaptor adaptor) {
  return b.emitElementwise(adaptor.getInput(),
                           [](ValueRange elements) { return elements[0]; });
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
            b.emitPosition(elements[0], op.getIndices().getType(), size));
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

/// These ops change the type alone.
template <typename OpTy>
static Value lowerRetyping(LinalgBuilder &, OpTy,
                           typename OpTy::Adaptor adaptor) {
  return adaptor.getInput();
}

template <typename OpTy>
using LowerRetyping = LowerOp<OpTy, lowerRetyping<OpTy>>;

void qtensor::populateMovementPatterns(const TypeConverter &converter,
                                       RewritePatternSet &patterns) {
  patterns.add<LowerOp<ConstantOp, lowerConstant>, LowerOp<IotaOp, lowerIota>,
               LowerOp<ReshapeOp, lowerReshape>,
               LowerOp<TransposeOp, lowerCopy<TransposeOp>>,
               LowerOp<BroadcastOp, lowerCopy<BroadcastOp>>,
               LowerOp<GatherOp, lowerGather>, LowerOp<SliceOp, lowerSlice>,
               LowerOp<ConcatOp, lowerConcat>, LowerRetyping<CastOp>,
               LowerRetyping<DropEpsOp>, LowerRetyping<ReinterpretOp>,
               LowerRetyping<FromBuiltinOp>, LowerRetyping<ToBuiltinOp>>(
      converter, patterns.getContext());
}
