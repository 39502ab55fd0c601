//===- Quantizers.cpp - Ops between values and codes ----------------------===//

#include "OpSupport.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the f32 values of `counts` steps of `eps`.
static NDArray toValues(const NDArray &counts, EpsAttr eps) {
  return (counts * eps.getSteps(counts.getRank())).roundToF32();
}

/// Whether the f32 of each point of `grid` is so close to it that scaling and
/// rounding finds the point again.
static bool survivesF32(Grid grid, int64_t rank) {
  constexpr int64_t kMaxCount = 1 << 19;
  auto [finest, coarsest] = grid.eps.getSteps(rank).getBounds();
  return grid.range.hull(grid.getCodeRange()).getMagnitude() <= kMaxCount &&
         finest >= 0x1p-100 && coarsest <= 0x1p100;
}

//===----------------------------------------------------------------------===//
// quantize
//===----------------------------------------------------------------------===//

Grid QuantizeOp::inferGrid() { return getQuantizer().getGrid(); }

NDArray QuantizeOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  NDArray counts = getQuantizer().quantize(*arrays[0]);
  return getType().hasCodes() ? counts
                              : toValues(counts, getQuantizer().getGrid().eps);
}

void QuantizeOp::shiftAxes(int64_t count) {
  QuantizerAttr old = getQuantizer();
  if (old.getAxis())
    setQuantizerAttr(QuantizerAttr::get(getContext(), old.getFormula(),
                                        *old.getAxis() + count, old.getScales(),
                                        old.getZeroPoints(), old.getMinCode(),
                                        old.getMaxCode(), old.getRounding()));
}

LogicalResult QuantizeOp::verify() {
  QTensorType type = getType();
  // quantize_c2
  if (!type.hasCodes() && !type.getElementType().isF32())
    return emitOpError("gives f32 or codes, not ") << type.getElementType();
  // quantize_c3
  std::optional<int64_t> axis = getQuantizer().getAxis();
  int64_t numScales = getQuantizer().getScales().size();
  if (axis && (*axis < 0 || *axis >= type.getRank() ||
               type.getSize(*axis) != numScales))
    return emitOpError() << "has " << numScales << " scales along axis "
                         << *axis << ", but the shape is " << type.getAxes();
  return success();
}

/// A quantizer that rounds to the nearest leaves its own results as they are.
LogicalResult QuantizeOp::canonicalize(QuantizeOp op,
                                       PatternRewriter &rewriter) {
  auto producer = op.getInput().getDefiningOp<QuantizeOp>();
  QuantizerAttr quantizer = op.getQuantizer();
  if (!producer || producer.getQuantizer() != quantizer ||
      quantizer.getRounding() != Rounding::NearestEven ||
      !survivesF32(quantizer.getGrid(), op.getType().getRank()))
    return failure();
  return skipRepetition(op, rewriter);
}

//===----------------------------------------------------------------------===//
// dequantize and encode
//===----------------------------------------------------------------------===//

Grid DequantizeOp::inferGrid() { return getGrid(getInput()); }

NDArray DequantizeOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  return toValues(*arrays[0], getGrid(getInput()).eps);
}

Grid EncodeOp::inferGrid() { return getGrid(*this); }

NDArray EncodeOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  Grid grid = getGrid(*this);
  return (*arrays[0] / grid.eps.getSteps(getType().getRank()))
      .map([&](double count) {
        return static_cast<double>(
            std::llrint(clampToRange(count, grid.range)));
      });
}

LogicalResult EncodeOp::canonicalize(EncodeOp op, PatternRewriter &rewriter) {
  auto producer = op.getInput().getDefiningOp<DequantizeOp>();
  if (!producer || !survivesF32(getGrid(op), op.getType().getRank()))
    return failure();
  return replaceIfSameType(op, producer.getInput(), rewriter);
}

//===----------------------------------------------------------------------===//
// reinterpret
//===----------------------------------------------------------------------===//

Grid ReinterpretOp::inferGrid() { return getGrid(*this); }

NDArray ReinterpretOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  auto shift = static_cast<double>(getGrid(getInput()).zeroPoint -
                                   getGrid(*this).zeroPoint);
  return arrays[0]->map([&](double n) { return n + shift; });
}

LogicalResult ReinterpretOp::verify() {
  // reinterpret_c2
  QTensorType input = getInput().getType();
  if (input.getElementType() != getType().getElementType() ||
      !getGrid(*this).getCodeRange().contains(input.getGrid().getCodeRange()))
    return emitOpError("needs a result that holds the codes of its input, in "
                       "the same element type");
  return success();
}

OpFoldResult ReinterpretOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  return adaptor.getInput();
}

//===----------------------------------------------------------------------===//
// drop_eps and scale
//===----------------------------------------------------------------------===//

Grid DropEpsOp::inferGrid() { return Grid::none(); }

NDArray DropEpsOp::evaluateInDouble(OperandArrays arrays) { return *arrays[0]; }

LogicalResult DropEpsOp::canonicalize(DropEpsOp op, PatternRewriter &rewriter) {
  if (getGrid(op) == Grid::none() && ifSameType(op, op.getInput()))
    return replaceIfSameType(op, op.getInput(), rewriter);
  return skipRepetition(op, rewriter);
}

Grid ScaleOp::inferGrid() { return Grid::none(); }

NDArray ScaleOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  return (*arrays[0] * *arrays[1]).roundToF32();
}
