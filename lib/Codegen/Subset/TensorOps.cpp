//===- TensorOps.cpp - The views, pads and concats of the subset ----------===//

#include "Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::subset;

/// Equal sizes may have different formulas, so this looks for inputs that tell
/// them apart: the largest, and those with one symbol just below its bound.
LogicalResult subset::checkSameSize(Operation *op, Size lhs, Size rhs) {
  if (lhs == rhs)
    return success();
  SmallVector<Symbol, 2> candidates = (lhs * rhs).getBaseSymbols();
  candidates.push_back(nullptr);
  for (Symbol lowered : candidates) {
    auto getValue = [&](Symbol symbol) {
      return symbol.getBound() - (symbol == lowered ? 1 : 0);
    };
    if (lhs.evaluate(getValue) != rhs.evaluate(getValue))
      return refuse(op) << "needs the sizes " << lhs << " and " << rhs
                        << " to be equal, but they can differ";
  }
  return success();
}

static bool areStaticCounts(ArrayRef<int64_t> values) {
  return llvm::all_of(values, [](int64_t value) { return value >= 0; });
}

static LogicalResult checkExpand(tensor::ExpandShapeOp op,
                                 const SymbolicShapes &shapes) {
  Size before = getProduct(shapes.getSizes(op.getSrc()));
  Size after = getProduct(*shapes.resolve(op.getMixedOutputShape()));
  if (before != after)
    return refuse(op) << "makes " << after << " elements of " << before;
  return success();
}

static LogicalResult checkSlice(tensor::ExtractSliceOp op,
                                const SymbolicShapes &shapes) {
  if (op.getSourceType().getRank() != op.getType().getRank())
    return refuse(op) << "must keep all axes; drop those of size 1 with a "
                         "tensor.collapse_shape";
  if (!areStaticCounts(op.getStaticStrides()))
    return refuse(op) << "must have static strides that are not negative";
  SmallVector<Size> starts = *shapes.resolve(op.getMixedOffsets());
  SmallVector<Size> counts = *shapes.resolve(op.getMixedSizes());
  for (auto [axis, start, count, stride, whole] :
       llvm::enumerate(starts, counts, op.getStaticStrides(),
                       shapes.getSizes(op.getSource()))) {
    Size first = start.getUpperBound();
    Size last = first + (Size(count.getUpperBound()) - 1) * stride;
    if (first.getStatic() < 0 || last.getStatic() >= whole.getUpperBound())
      return refuse(op) << "reaches outside of axis " << axis;
  }
  return success();
}

static LogicalResult checkPad(tensor::PadOp op) {
  Value fill = op.getConstantPaddingValue();
  if (!fill || !fill.getDefiningOp<arith::ConstantOp>())
    return refuse(op) << "must pad with a constant";
  if (!areStaticCounts(op.getStaticLow()) ||
      !areStaticCounts(op.getStaticHigh()))
    return refuse(op) << "must pad by static amounts that are not negative";
  return success();
}

static LogicalResult checkConcat(tensor::ConcatOp op,
                                 const SymbolicShapes &shapes) {
  for (Value input : op.getInputs().drop_front())
    for (auto [axis, first, own] : llvm::enumerate(
             shapes.getSizes(op.getInputs().front()), shapes.getSizes(input)))
      if (axis != op.getDim() && failed(checkSameSize(op, first, own)))
        return failure();
  return success();
}

LogicalResult subset::checkTensorOp(Operation *op,
                                    const SymbolicShapes &shapes) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](tensor::ExpandShapeOp own) { return checkExpand(own, shapes); })
      .Case([&](tensor::ExtractSliceOp own) { return checkSlice(own, shapes); })
      .Case([](tensor::PadOp own) { return checkPad(own); })
      .Case([&](tensor::ConcatOp own) { return checkConcat(own, shapes); })
      .Default([](Operation *) { return success(); });
}
