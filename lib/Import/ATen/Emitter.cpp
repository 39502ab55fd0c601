//===- Emitter.cpp - Build qtensor ops the way PyTorch means them ---------===//

#include "Emitter.h"

#include "mlir/IR/Verifier.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

Value Emitter::fail(const Twine &message) {
  emitError() << message;
  return {};
}

std::optional<int64_t> Emitter::wrapAxis(int64_t axis, int64_t rank) {
  if (-rank <= axis && axis < rank)
    return axis < 0 ? axis + rank : axis;
  emitError() << "axis " << axis << " is out of range for " << rank << " axes";
  return std::nullopt;
}

std::optional<StaticAxis> Emitter::getStaticAxis(Value input, int64_t dim,
                                                 StringRef verb) {
  std::optional<int64_t> axis =
      input ? wrapAxis(dim, getTensorType(input).getRank()) : std::nullopt;
  if (!axis)
    return std::nullopt;
  Size size = getTensorType(input).getSize(*axis);
  if (size.isStatic())
    return StaticAxis{*axis, size.getStatic()};
  emitError() << "cannot " << verb << " the run-time size " << size;
  return std::nullopt;
}

bool Emitter::verifyAxisSize(int64_t size) {
  constexpr int64_t kMaxPositions = 1 << 26;
  if (0 < size && size <= kMaxPositions)
    return true;
  emitError() << "this op can give an axis of 1 to " << kMaxPositions
              << " elements, but not of " << size;
  return false;
}

bool Emitter::alignRanks(MutableArrayRef<Value> operands) {
  if (llvm::is_contained(operands, Value()))
    return false;
  int64_t rank = 0;
  for (Value operand : operands)
    rank = std::max(rank, getTensorType(operand).getRank());
  for (Value &operand : operands)
    operand = unsqueeze(operand, 0, rank - getTensorType(operand).getRank());
  return !llvm::is_contained(operands, Value());
}

Ints Emitter::perAxis(const Ints &values, size_t count) {
  return values.size() == 1 ? Ints(count, values.front()) : values;
}

QTensorType Emitter::getType(ArrayRef<Axis> axes) {
  return QTensorType::getChecked([&] { return emitError(); }, getContext(),
                                 axes, Type(builder.getF32Type()), Grid());
}

Value Emitter::verifyOrErase(Operation *op) {
  if (succeeded(verify(op)))
    return op->getResult(0);
  op->erase();
  return {};
}

Value Emitter::inferType(InferAxesOpInterface op) {
  FailureOr<SmallVector<Axis>> axes = op.inferAxes();
  QTensorType type = succeeded(axes) ? getType(*axes) : nullptr;
  if (!type) {
    op->erase();
    return {};
  }
  op->getResult(0).setType(type);
  return verifyOrErase(op);
}

//===----------------------------------------------------------------------===//
// Constants and arithmetic
//===----------------------------------------------------------------------===//

/// Whether `value` is an integer that a grid holds, and f32 does not.
static bool needsCodes(double value) {
  return value == std::trunc(value) && std::abs(value) <= Interval::kLimit &&
         static_cast<float>(value) != value;
}

Value Emitter::constant(const NDArray &values) {
  if (llvm::any_of(values.getValues(), needsCodes) &&
      llvm::all_of(values.getValues(),
                   [](double value) { return value == std::trunc(value); }) &&
      values.getMagnitude() <= Interval::kLimit)
    return dequantize(indices(values));
  if (!getType(getUnnamedAxes(values.getShape())))
    return {};
  return ConstantOp::create(builder, values, builder.getF32Type());
}

Value Emitter::codes(const NDArray &counts, EpsAttr eps) {
  if (!getType(getUnnamedAxes(counts.getShape())))
    return {};
  auto [low, high] = counts.getBounds();
  Interval range{static_cast<int64_t>(low), static_cast<int64_t>(high)};
  return ConstantOp::create(builder, counts, range.getSignedType(getContext()),
                            Grid::get(eps, range));
}

Value Emitter::quantizedConstant(const NDArray &counts, EpsAttr eps) {
  return dequantize(codes(counts, eps));
}

Value Emitter::indices(const NDArray &positions) {
  return codes(positions, EpsAttr::getPerTensor(getContext(), 1));
}

Value Emitter::iota(int64_t rank, int64_t axis, int64_t count, int64_t start) {
  if (!verifyAxisSize(count))
    return {};
  auto numbers = llvm::to_vector_of<double>(llvm::seq(start, start + count));
  return dequantize(indices(NDArray::alongAxis(rank, axis, numbers)));
}

Value Emitter::dequantize(Value codes) {
  return codes ? create<DequantizeOp>(codes) : Value();
}

Value Emitter::encode(Value input, Type elementType, Interval range) {
  Grid grid = Grid::get(EpsAttr::getPerTensor(getContext(), 1), range);
  return EncodeOp::create(
      builder,
      QTensorType::get(getTensorType(input).getAxes(), elementType, grid),
      input);
}

Value Emitter::dropEps(Value input) {
  return !input || input.getDefiningOp<ConstantOp>() ? input
                                                     : create<DropEpsOp>(input);
}

Value Emitter::neg(Value input) {
  if (auto known = input ? getConstantElements(input) : std::nullopt)
    return constant(known->map(std::negate<>()));
  return mul(input, scalar(-1));
}

Value Emitter::compare(Relation relation, Value lhs, Value rhs) {
  std::array operands{lhs, rhs};
  return alignRanks(operands)
             ? create<CompareOp>(relation, operands[0], operands[1])
             : Value();
}

Value Emitter::select(Value condition, Value ifTrue, Value ifFalse) {
  std::array operands{condition, ifTrue, ifFalse};
  return alignRanks(operands)
             ? create<SelectOp>(operands[0], operands[1], operands[2])
             : Value();
}

Value Emitter::round(Rounding rounding, Value input) {
  return input ? create<RoundOp>(rounding, input) : Value();
}

Value Emitter::apply(Function function, Value input) {
  return input ? create<ApplyOp>(function, input) : Value();
}

Value Emitter::quantize(Value input, QuantizerAttr quantizer) {
  return input && quantizer ? create<QuantizeOp>(input, quantizer) : Value();
}

Value Emitter::clamp(Value input, std::optional<double> min,
                     std::optional<double> max) {
  // PyTorch applies the upper bound last, so it wins if the two cross.
  if (min && max)
    min = std::min(*min, *max);
  if (needsCodes(min.value_or(0)))
    return clamp(maximum(input, scalar(*min)), std::nullopt, max);
  if (needsCodes(max.value_or(0)))
    return minimum(clamp(input, min, std::nullopt), scalar(*max));
  auto toAttr = [&](std::optional<double> bound) {
    return bound ? builder.getF32FloatAttr(static_cast<float>(*bound))
                 : FloatAttr();
  };
  return input ? create<ClampOp>(input, toAttr(min), toAttr(max)) : Value();
}

Value Emitter::conv(Value input, Value weight, const WindowSteps &steps,
                    int64_t groups) {
  if (!input || !weight)
    return {};
  return create<ConvOp>(input, weight, steps.strides, steps.dilations,
                        steps.padLow, steps.padHigh, groups);
}

Value Emitter::contract(StringRef equation, Value lhs, Value rhs) {
  return lhs && rhs ? create<ContractOp>(equation, lhs, rhs) : Value();
}

Value Emitter::pool(PoolKind kind, Value input, ArrayRef<int64_t> window,
                    const WindowSteps &steps) {
  if (!input)
    return {};
  return create<PoolOp>(kind, input, window, steps.strides, steps.dilations,
                        steps.padLow, steps.padHigh);
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

/// Returns axes of `sizes`, with the names of those of `input` that a reshape
/// leaves whole: they have the same size, and as many elements before them.
static SmallVector<Axis> carryNames(QTensorType input, ArrayRef<Size> sizes) {
  SmallVector<Axis> unclaimed(input.getAxes());
  SmallVector<Size> inputSizes = input.getSizes();
  SmallVector<Axis> axes;
  for (auto [index, size] : llvm::enumerate(sizes)) {
    Axis &axis = axes.emplace_back(Axis{size});
    for (auto [inputIndex, inputAxis] : llvm::enumerate(unclaimed))
      if (!axis.name && inputAxis.size == size &&
          getProduct(ArrayRef(inputSizes).take_front(inputIndex)) ==
              getProduct(sizes.take_front(index)))
        std::swap(axis.name, inputAxis.name);
  }
  return axes;
}

Value Emitter::reshape(Value input, ArrayRef<Size> sizes) {
  if (!input || ArrayRef<Size>(getTensorType(input).getSizes()) == sizes)
    return input;
  QTensorType type = getType(carryNames(getTensorType(input), sizes));
  return type ? verifyOrErase(ReshapeOp::create(builder, type, input))
              : Value();
}

Value Emitter::unsqueeze(Value input, int64_t axis, int64_t count) {
  if (!input)
    return {};
  SmallVector<Size> sizes = getTensorType(input).getSizes();
  sizes.insert(sizes.begin() + axis, count, 1);
  return reshape(input, sizes);
}

Value Emitter::squeeze(Value input, ArrayRef<int64_t> axes) {
  if (!input)
    return {};
  SmallVector<Size> sizes;
  for (auto [index, axis] : llvm::enumerate(getTensorType(input).getAxes()))
    if (!llvm::is_contained(axes, static_cast<int64_t>(index)))
      sizes.push_back(axis.size);
  return reshape(input, sizes);
}

Value Emitter::transpose(Value input, ArrayRef<int64_t> permutation) {
  return input ? create<TransposeOp>(input, permutation) : Value();
}

Value Emitter::slice(Value input, int64_t axis, int64_t start, int64_t count,
                     int64_t step) {
  return input ? create<SliceOp>(input, axis, start, count, step) : Value();
}

Value Emitter::concat(ArrayRef<Value> inputs, int64_t axis) {
  if (llvm::is_contained(inputs, Value()))
    return {};
  return create<ConcatOp>(inputs, axis);
}

Value Emitter::broadcastTo(Value input, ArrayRef<Size> sizes) {
  if (!input)
    return {};
  int64_t missing = std::ssize(sizes) - getTensorType(input).getRank();
  input = unsqueeze(input, 0, std::max<int64_t>(missing, 0));
  if (!input || ArrayRef<Size>(getTensorType(input).getSizes()) == sizes)
    return input;
  QTensorType type =
      getType(llvm::map_to_vector(sizes, [](Size size) { return Axis{size}; }));
  return type ? verifyOrErase(BroadcastOp::create(builder, type, input))
              : Value();
}

Value Emitter::gather(Value input, Value indices, int64_t axis) {
  return input && indices ? create<GatherOp>(input, indices, axis) : Value();
}

Value Emitter::take(Value input, int64_t axis, ArrayRef<int64_t> positions) {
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

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

WhileOp Emitter::startLoop(Value condition, ValueRange initial) {
  auto op = WhileOp::create(builder, initial.getTypes(), condition, initial);
  op.getRegion().emplaceBlock().addArguments(
      initial.getTypes(), SmallVector<Location>(initial.size(), getLoc()));
  return op;
}

void Emitter::endLoop(Value condition, ValueRange next) {
  YieldOp::create(builder, condition, next);
}
