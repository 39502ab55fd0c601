//===- Quantizers.cpp - Quantizers and quantized weights ------------------===//

#include "qtensor/Import/Builder/Layers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

QuantizerAttr qtensor::getQuantizer(Emitter &e, Formula formula,
                                    const NDArray &scales,
                                    const NDArray &zeroPoints,
                                    std::optional<int64_t> axis,
                                    Interval codes) {
  if (!llvm::all_of(zeroPoints.getValues(), [](double zeroPoint) {
        return zeroPoint == std::floor(zeroPoint) &&
               std::abs(zeroPoint) <= Interval::kLimit;
      })) {
    e.fail("a quantizer's zero points must be whole numbers");
    return {};
  }
  MLIRContext *context = e.getContext();
  return QuantizerAttr::getChecked(
      [&] { return e.emitError(); }, context, formula, axis,
      DenseF32ArrayAttr::get(context, SmallVector<float>(scales.getValues())),
      DenseI64ArrayAttr::get(context, Ints(zeroPoints.getValues())), codes.low,
      codes.high, Rounding::NearestEven);
}

TypedArray qtensor::subtractZeroPoints(const TypedArray &codes,
                                       const NDArray &zeroPoints) {
  if (zeroPoints.getMagnitude() == 0)
    return codes;
  auto [least, greatest] = codes.getBounds();
  auto [leastZero, greatestZero] = zeroPoints.getBounds();
  Interval counts{std::llrint(least - greatestZero),
                  std::llrint(greatest - leastZero)};
  return codes.zip(zeroPoints,
                   counts.getSignedType(codes.getElementType().getContext()),
                   std::minus<>());
}

Value qtensor::emitDequantized(Emitter &e, const TypedArray &codes,
                               QuantizerAttr quantizer) {
  if (!quantizer)
    return {};
  return e.quantizedConstant(
      subtractZeroPoints(codes, quantizer.getZeroPoints(codes.getRank())),
      quantizer.getGrid().eps);
}

/// Each block gets axes of its own, over which its step broadcasts. That is the
/// form which `qtensor-split-blocks` knows.
Value qtensor::emitDequantizedBlocks(Emitter &e, const TypedArray &codes,
                                     ArrayRef<int64_t> numBlocks,
                                     const NDArray &scales,
                                     const std::optional<NDArray> &zeroPoints) {
  int64_t count = ShapedType::getNumElements(numBlocks);
  if (scales.size() != count || (zeroPoints && zeroPoints->size() != count) ||
      !scales.isFinite())
    return e.fail("this dequantizer needs " + Twine(count) +
                  " finite scales, and as many zero points");
  Ints split, blocks;
  for (auto [size, own] : llvm::zip_equal(codes.getShape(), numBlocks)) {
    split.push_back(own);
    blocks.push_back(own);
    if (size != own) {
      split.push_back(size / own);
      blocks.push_back(1);
    }
  }
  TypedArray counts = codes.reshape(split);
  if (zeroPoints)
    counts = subtractZeroPoints(counts, zeroPoints->reshape(blocks));
  Value values = e.mul(
      e.quantizedConstant(counts, EpsAttr::getPerTensor(e.getContext(), 1)),
      e.constant(scales.reshape(blocks)));
  return e.reshape(values, SmallVector<Size>(codes.getShape()));
}
