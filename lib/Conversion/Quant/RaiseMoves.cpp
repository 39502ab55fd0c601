//===- RaiseMoves.cpp - Raise the ops that move elements ------------------===//

#include "LinalgRaiser.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

std::optional<double> qtensor::matchSplat(Value value) {
  if (!value)
    return std::nullopt;
  if (auto fill = value.getDefiningOp<linalg::FillOp>())
    value = fill.value();
  APFloat number(0.0F);
  if (!getElementTypeOrSelf(value).isF32() ||
      !matchPattern(value, m_ConstantFloat(&number)))
    return std::nullopt;
  return number.convertToDouble();
}

bool qtensor::reshapesCodes(Operation *op) {
  return isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::ExtractSliceOp>(op) &&
         isa<quant::UniformQuantizedType>(
             getElementTypeOrSelf(op->getResult(0)));
}

Value LinalgRaiser::raise(Operation *op) {
  auto type = op->getNumResults() == 1
                  ? dyn_cast<RankedTensorType>(op->getResult(0).getType())
                  : nullptr;
  if (!type || !(type.getElementType().isF32() || reshapesCodes(op)))
    return {};
  Value result =
      TypeSwitch<Operation *, Value>(op)
          .Case([&](linalg::LinalgOp structured) {
            return raiseStructured(structured);
          })
          .Case<tensor::CollapseShapeOp, tensor::ConcatOp,
                tensor::ExpandShapeOp, tensor::ExtractSliceOp, tensor::PadOp>(
              [&](auto move) { return raiseMove(move); })
          .Default([&](Operation *) {
            if (!op->hasTrait<OpTrait::Elementwise>())
              return Value();
            // Those of `arith` and `math` take whole tensors too.
            return raiseScalar(
                op, [&](Value operand) { return readUnbroadcast(operand); });
          });
  if (result && type.hasStaticShape())
    result = broadcastTo(result, SmallVector<Size>(type.getShape()));
  // A type of codes may have widened.
  bool fits =
      result &&
      getTensorType(result).getBuiltinType().getShape() == type.getShape() &&
      getTensorType(result).hasCodes() == reshapesCodes(op);
  return fits ? result : Value();
}

Value LinalgRaiser::read(Value value) {
  if (!isa<RankedTensorType>(value.getType())) {
    std::optional<double> number = matchSplat(value);
    return number ? scalar(*number) : Value();
  }
  Operation *op = value.getDefiningOp();
  auto structured = dyn_cast_if_present<linalg::LinalgOp>(op);
  if (structured ? llvm::hasSingleElement(*structured.getBlock())
                 : isa_and_present<tensor::CollapseShapeOp,
                                   tensor::ExpandShapeOp, tensor::PadOp>(op))
    if (Value raised = raise(op))
      return raised;
  return getQTensor(builder, value);
}

Value LinalgRaiser::readUnbroadcast(Value value) {
  if (!getElementTypeOrSelf(value).isF32())
    return {};
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (std::optional<double> number = matchSplat(value))
    return unsqueeze(scalar(*number), 0, type ? type.getRank() : 0);
  auto copy = value.getDefiningOp<linalg::LinalgOp>();
  if (!copy || copy->getNumResults() != 1 ||
      !llvm::hasSingleElement(*copy.getBlock()))
    return read(value);
  Value raised = raiseStructured(copy);
  return raised ? raised : getQTensor(builder, value);
}

Value LinalgRaiser::raiseMove(tensor::CollapseShapeOp op) {
  Value source = read(op.getSrc());
  if (!source)
    return {};
  SmallVector<Size> sizes = getTensorType(source).getSizes();
  return reshape(source,
                 llvm::map_to_vector(op.getReassociationIndices(),
                                     [&](ArrayRef<int64_t> group) {
                                       return getProduct(ArrayRef(sizes).slice(
                                           group.front(), group.size()));
                                     }));
}

Value LinalgRaiser::raiseMove(tensor::ExpandShapeOp op) {
  Value source = read(op.getSrc());
  if (!source)
    return {};
  ArrayRef<int64_t> shape = op.getType().getShape();
  SmallVector<Size> sizes(shape.size(), 1);
  for (auto [whole, group] : llvm::zip_equal(getTensorType(source).getSizes(),
                                             op.getReassociationIndices())) {
    // One size in a group may be dynamic, and is what the others leave.
    SmallVector<int64_t> dynamic;
    for (int64_t axis : group) {
      if (ShapedType::isDynamic(shape[axis]))
        dynamic.push_back(axis);
      else
        sizes[axis] = shape[axis];
    }
    if (dynamic.empty())
      continue;
    std::optional<Size> rest = whole.divide(
        getProduct(ArrayRef(sizes).slice(group.front(), group.size())));
    if (dynamic.size() != 1 || !rest)
      return {};
    sizes[dynamic.front()] = *rest;
  }
  return reshape(source, sizes);
}

Value LinalgRaiser::raiseMove(tensor::ExtractSliceOp op) {
  if (!op.getOffsets().empty() || !op.getSizes().empty() ||
      !op.getStrides().empty())
    return {};
  Value result = read(op.getSource());
  for (auto [axis, start, count, step] : llvm::enumerate(
           op.getStaticOffsets(), op.getStaticSizes(), op.getStaticStrides()))
    result = slice(result, static_cast<int64_t>(axis), start, count, step);
  return reshape(result, SmallVector<Size>(op.getType().getShape()));
}

Value LinalgRaiser::raiseMove(tensor::ConcatOp op) {
  return concat(llvm::map_to_vector(op.getInputs(),
                                    [&](Value part) { return read(part); }),
                static_cast<int64_t>(op.getDim()));
}

Value LinalgRaiser::raiseMove(tensor::PadOp op) {
  std::optional<double> fill = matchSplat(op.getConstantPaddingValue());
  if (!fill || !op.getLow().empty() || !op.getHigh().empty())
    return {};
  Value result = read(op.getSource());
  for (auto [axis, low, high] :
       llvm::enumerate(op.getStaticLow(), op.getStaticHigh())) {
    if (!result)
      return {};
    SmallVector<Size> sizes = getTensorType(result).getSizes();
    auto emitBorder = [&](int64_t count) {
      sizes[axis] = count;
      return broadcastTo(scalar(*fill), sizes);
    };
    SmallVector<Value> parts{result};
    if (low != 0)
      parts.insert(parts.begin(), emitBorder(low));
    if (high != 0)
      parts.push_back(emitBorder(high));
    result = concat(parts, static_cast<int64_t>(axis));
  }
  return result;
}
