//===- ExactCast.h - A quantizer that keeps its bits upstream ---*- C++ -*-===//
//
// Upstream lets a `quant.qcast` round as it likes. Its own lowering truncates
// and overflows, and its folder drops one that a `quant.dcast` follows. So the
// quantizer's arithmetic is spelled out in a `linalg.generic`, and a
// `quant.scast` gives the codes their type.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CONVERSION_QUANT_EXACTCAST_H
#define QTENSOR_LIB_CONVERSION_QUANT_EXACTCAST_H

#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"

#include "mlir/IR/Builders.h"

namespace mlir::qtensor {

/// Returns the codes of `input`, as `type`, which must describe `quantizer`.
/// That must round to the nearest.
Value emitExactCast(ImplicitLocOpBuilder &builder, Value input,
                    QuantizerAttr quantizer, RankedTensorType type);

/// What a `quant.qcast` or an exact cast does.
struct Quantization {
  /// Returns the one that gives `codes`, if qtensor has its quantizer.
  static std::optional<Quantization> match(Value codes);

  Value input;
  QuantizerAttr quantizer;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CONVERSION_QUANT_EXACTCAST_H
