//===- TensorBuilder.cpp - Build qtensor ops with inferred types ----------===//

#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::qtensor;

Value TensorBuilder::fail(const Twine &message) {
  emitError() << message;
  return {};
}

bool TensorBuilder::verifyAxisSize(int64_t size) {
  constexpr int64_t kMaxPositions = 1 << 26;
  if (0 < size && size <= kMaxPositions)
    return true;
  emitError() << "this op can give an axis of 1 to " << kMaxPositions
              << " elements, but not of " << size;
  return false;
}

bool TensorBuilder::alignOperands(MutableArrayRef<Value> operands) {
  if (llvm::is_contained(operands, Value()))
    return false;
  int64_t rank = 0;
  for (Value operand : operands)
    rank = std::max(rank, getTensorType(operand).getRank());
  for (Value &operand : operands)
    operand = unsqueeze(operand, 0, rank - getTensorType(operand).getRank());
  return !llvm::is_contained(operands, Value());
}

QTensorType TensorBuilder::getType(ArrayRef<Axis> axes) {
  return QTensorType::getChecked([&] { return emitError(); }, getContext(),
                                 axes, Type(builder.getF32Type()), Grid());
}

Value TensorBuilder::finish(Operation *op,
                            const FailureOr<SmallVector<Axis>> &axes) {
  Value result = op->getResult(0);
  QTensorType type = succeeded(axes) ? getType(*axes) : nullptr;
  MutableArrayRef<OpOperand> copied = getCopiedOperands(op);
  if (type && !copied.empty()) {
    QTensorType source = getTensorType(copied.front().get());
    result.setType(
        source.hasCodes()
            ? type
            : QTensorType::get(type.getAxes(), source.getElementType()));
    type = QTensorType::getChecked([&] { return emitError(); }, getContext(),
                                   type.getAxes(), source.getElementType(),
                                   source.getGrid().isInferred ? applyEpsLaw(op)
                                                               : Grid());
  }
  if (type)
    result.setType(type);
  if (type && succeeded(verify(op)))
    return result;
  op->erase();
  return {};
}

//===----------------------------------------------------------------------===//
// Constants and arithmetic
//===----------------------------------------------------------------------===//

Value TensorBuilder::codes(const TypedArray &counts, EpsAttr eps) {
  if (!getType(getUnnamedAxes(counts.getShape())))
    return {};
  return emitConstantCodes(builder, counts, eps);
}

Value qtensor::emitConstantCodes(ImplicitLocOpBuilder &builder,
                                 const TypedArray &counts, EpsAttr eps) {
  auto [low, high] = counts.getBounds();
  Interval range{static_cast<int64_t>(low), static_cast<int64_t>(high)};
  return ConstantOp::create(
      builder, counts.convert(range.getSignedType(builder.getContext())),
      Grid::get(eps, range));
}

Value TensorBuilder::quantizedConstant(const TypedArray &counts, EpsAttr eps) {
  return dequantize(codes(counts, eps));
}

Value TensorBuilder::quantizedConstant(const NDArray &counts, EpsAttr eps) {
  return quantizedConstant(counts.narrow(builder.getI64Type()), eps);
}

Value TensorBuilder::indices(const NDArray &positions) {
  return codes(positions.narrow(builder.getI64Type()),
               EpsAttr::getPerTensor(getContext(), 1));
}

Value TensorBuilder::iota(int64_t rank, int64_t axis, Size count, Size start) {
  if (count.isStatic() && start.isStatic()) {
    if (!verifyAxisSize(count.getStatic()))
      return {};
    auto numbers = llvm::to_vector_of<double>(
        llvm::seq(start.getStatic(), (start + count).getStatic()));
    return dequantize(indices(NDArray::alongAxis(rank, axis, numbers)));
  }
  QTensorType type = getType(Axis{count});
  if (!type)
    return {};
  auto op = IotaOp::create(builder, type, start);
  Grid grid = op.inferGrid();
  op.getResult().setType(QTensorType::get(
      type.getAxes(), grid.range.getSignedType(getContext(), 32), grid));
  SmallVector<Size> sizes(rank, 1);
  sizes[axis] = count;
  return dequantize(reshape(op, sizes));
}

Value TensorBuilder::dequantize(Value codes) {
  return codes ? create<DequantizeOp>(codes) : Value();
}

Value TensorBuilder::conv(Value input, Value weight, const WindowSteps &steps,
                          int64_t groups) {
  if (!input || !weight)
    return {};
  return create<ConvOp>(input, weight, steps.strides, steps.dilations,
                        steps.padLow, steps.padHigh, groups);
}

Value TensorBuilder::contract(StringRef equation, Value lhs, Value rhs) {
  return lhs && rhs ? create<ContractOp>(equation, lhs, rhs) : Value();
}

Value TensorBuilder::pool(PoolKind kind, Value input, ArrayRef<int64_t> window,
                          const WindowSteps &steps) {
  if (!input)
    return {};
  return create<PoolOp>(kind, input, window, steps.strides, steps.dilations,
                        steps.padLow, steps.padHigh);
}

Value TensorBuilder::reduce(PoolKind kind, Value input,
                            ArrayRef<int64_t> axes) {
  return input && !axes.empty() ? create<ReduceOp>(kind, input, axes) : input;
}

Value TensorBuilder::scan(Update update, Value input, int64_t axis) {
  return input ? create<ScanOp>(update, input, axis) : Value();
}

Value TensorBuilder::scatter(Update update, Value input, Value indices,
                             Value source, int64_t axis) {
  if (!input || !indices || !source)
    return {};
  return create<ScatterOp>(update, indices, input, source, axis);
}

Value TensorBuilder::argsort(Value input, int64_t axis, Size count,
                             bool descends) {
  if (!input)
    return {};
  auto op =
      ArgsortOp::create(builder, getType({}), input, axis, count, descends);
  FailureOr<SmallVector<Axis>> axes = op.inferAxes();
  if (failed(axes)) {
    op.erase();
    return {};
  }
  Grid grid = op.inferGrid();
  op.getResult().setType(QTensorType::get(
      *axes, grid.range.getSignedType(getContext(), 32), grid));
  return dequantize(op);
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

Value TensorBuilder::reshapeTo(Value input, ArrayRef<Axis> axes) {
  if (!input || llvm::equal(getTensorType(input).getSizes(),
                            llvm::map_range(axes, std::mem_fn(&Axis::size))))
    return input;
  return createWithAxes<ReshapeOp>(axes, input);
}

Value TensorBuilder::reshape(Value input, ArrayRef<Size> sizes) {
  if (!input || ArrayRef<Size>(getTensorType(input).getSizes()) == sizes)
    return input;
  return createFromHint<ReshapeOp>(getUnnamedAxes(sizes), input);
}

Value TensorBuilder::unsqueeze(Value input, int64_t axis, int64_t count) {
  if (!input)
    return {};
  SmallVector<Axis> axes(getTensorType(input).getAxes());
  axes.insert(axes.begin() + axis, count, Axis());
  return reshapeTo(input, axes);
}

Value TensorBuilder::squeeze(Value input, ArrayRef<int64_t> axes) {
  if (!input)
    return {};
  SmallVector<Axis> kept;
  for (auto [index, axis] : llvm::enumerate(getTensorType(input).getAxes()))
    if (!llvm::is_contained(axes, static_cast<int64_t>(index)))
      kept.push_back(axis);
  return reshapeTo(input, kept);
}

Value TensorBuilder::transpose(Value input, ArrayRef<int64_t> permutation) {
  if (!input ||
      llvm::equal(permutation, llvm::seq(getTensorType(input).getRank())))
    return input;
  return create<TransposeOp>(input, permutation);
}

Value TensorBuilder::moveAxis(Value input, int64_t from, int64_t to) {
  if (!input)
    return {};
  return transpose(input, computePermutationVector(
                              getTensorType(input).getRank(), from, to));
}

Value TensorBuilder::diagonal(Value input, int64_t first, int64_t second) {
  input = moveAxis(input, second, first + 1);
  if (!input)
    return {};
  SmallVector<Size> sizes = getTensorType(input).getSizes();
  Size size = sizes[first];
  if (!size.isStatic()) {
    emitError() << "cannot take a diagonal along the run-time size " << size;
    return {};
  }
  *sizes.erase(sizes.begin() + first) = size * size;
  return slice(reshape(input, sizes), first, 0, size.getStatic(),
               size.getStatic() + 1);
}

Value TensorBuilder::slice(Value input, int64_t axis, Size start, Size count,
                           int64_t step) {
  return input ? create<SliceOp>(input, axis, start, count, step) : Value();
}

Value TensorBuilder::concat(ArrayRef<Value> inputs, int64_t axis) {
  if (llvm::is_contained(inputs, Value()))
    return {};
  return create<ConcatOp>(inputs, axis);
}

Value TensorBuilder::broadcastTo(Value input, ArrayRef<Size> sizes) {
  if (!input)
    return {};
  int64_t missing = std::ssize(sizes) - getTensorType(input).getRank();
  input = unsqueeze(input, 0, std::max<int64_t>(missing, 0));
  if (!input || ArrayRef<Size>(getTensorType(input).getSizes()) == sizes)
    return input;
  return createFromHint<BroadcastOp>(getUnnamedAxes(sizes), input);
}

Value TensorBuilder::gather(Value input, Value indices, int64_t axis) {
  return input && indices ? create<GatherOp>(input, indices, axis) : Value();
}

Value TensorBuilder::take(Value input, int64_t axis,
                          ArrayRef<int64_t> positions) {
  if (!input)
    return {};
  QTensorType type = getTensorType(input);
  if (llvm::equal(positions, llvm::seq(type.getSize(axis).getStatic())))
    return input;
  return gather(input,
                indices(NDArray::alongAxis(type.getRank(), axis,
                                           SmallVector<double>(positions))),
                axis);
}
