//===- Reductions.h - What contractions and pools share ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_IR_OPS_REDUCTIONS_H
#define QTENSOR_LIB_DIALECT_QTENSOR_IR_OPS_REDUCTIONS_H

#include "OpSupport.h"

namespace mlir::qtensor {

/// The arithmetic of a sum: exact if the result has codes, and else in f32.
class Accumulator {
public:
  explicit Accumulator(Value result)
      : isExact(getTensorType(result).hasCodes()) {}

  double add(double a, double b) const {
    return isExact ? a + b : toF32(a) + toF32(b);
  }
  double multiplyAdd(double a, double b, double c) const {
    return isExact ? a * b + c : std::fma(toF32(a), toF32(b), toF32(c));
  }

private:
  bool isExact;
};

/// Checks the first constraint of `conv` and of `pool`.
template <typename OpTy>
LogicalResult verifyWindow(OpTy op, ArrayRef<int64_t> window) {
  // Far beyond any real window, and small enough that no product overflows.
  constexpr int64_t kMaxValue = int64_t{1} << 30;
  auto verify = [&](StringRef what, ArrayRef<int64_t> values,
                    int64_t least) -> LogicalResult {
    if (values.size() != window.size())
      return op.emitOpError() << "needs one " << what << " for each of "
                              << window.size() << " axes";
    for (int64_t value : values)
      if (value < least || value > kMaxValue)
        return op.emitOpError() << "needs a " << what << " from " << least
                                << " to " << kMaxValue << ", but got " << value;
    return success();
  };
  return failure(failed(verify("window size", window, 1)) ||
                 failed(verify("stride", op.getStrides(), 1)) ||
                 failed(verify("dilation", op.getDilations(), 1)) ||
                 failed(verify("padding", op.getPadLow(), 0)) ||
                 failed(verify("padding", op.getPadHigh(), 0)));
}

/// Adds the axes that `window` slides over, the last of the input, to `rule`.
/// Returns the factors of the taps.
template <typename OpTy>
FailureOr<DimRule::Factors> addWindow(OpTy op, ArrayRef<int64_t> window,
                                      DimRule &rule) {
  if (failed(verifyWindow(op, window)))
    return failure();
  QTensorType input = op.getInput().getType();
  DimRule::Factors tapFactors;
  for (auto [taps, stride, dilation, low, high] :
       llvm::zip_equal(window, op.getStrides(), op.getDilations(),
                       op.getPadLow(), op.getPadHigh())) {
    int64_t axis = std::ssize(rule.result);
    int64_t extent = (taps - 1) * dilation + 1;
    Size size = input.getSize(axis), positions = size;
    bool slides = taps != 1 || stride != 1 || low + high != 0;
    if (slides) {
      // conv_c2, pool_c2
      Size padded = size + (low + high);
      if (extent > padded.getUpperBound())
        return op.emitOpError()
               << "has a window of extent " << extent << ", but axis " << axis
               << " has only " << padded << " positions, padding included";
      positions = (padded - extent + stride).floorDiv(stride);
    }
    unsigned position = rule.addFactor(positions);
    tapFactors.push_back(rule.addFactor(taps, FactorKind::Reduction));
    rule.addResultAxis(position);
    rule.operands.front().push_back(
        {{position}, slides ? AxisAccess::Remapped : AxisAccess::Direct});
    if (!slides)
      continue;
    rule.windows.push_back(
        {axis, tapFactors.back(), stride, dilation, low, high});
    // As in PyTorch, a window needs an axis that is not empty, and must fit.
    rule.minimums.append({{size, 1}, {positions, 1}});
  }
  return tapFactors;
}

/// Returns what one tap of `op`'s window sees at each of `positions`: `input`
/// where the tap falls inside it, and `padding` elsewhere.
template <typename OpTy>
NDArray readTap(OpTy op, const NDArray &input, ArrayRef<int64_t> positions,
                Index tap, double padding) {
  size_t firstAxis = input.getRank() - tap.size();
  ArrayRef<int64_t> strides = op.getStrides(), dilations = op.getDilations(),
                    padLow = op.getPadLow();
  SmallVector<int64_t> shape(input.getShape().take_front(firstAxis));
  llvm::append_range(shape, positions);
  SmallVector<int64_t> source;
  return NDArray::tabulate(shape, [&](Index index) {
    source.assign(index.begin(), index.end());
    for (size_t i = 0; i < tap.size(); ++i) {
      int64_t &position = source[firstAxis + i];
      position = position * strides[i] + tap[i] * dilations[i] - padLow[i];
      if (position < 0 || position >= input.getShape()[firstAxis + i])
        return padding;
    }
    return input.at(source);
  });
}

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_IR_OPS_REDUCTIONS_H
