//===- Quantization.cpp - Converters of torch.ao's quantizers -------------===//

#include "Converter.h"
#include "qtensor/Import/Importer.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

//===----------------------------------------------------------------------===//
// Quantizers
//===----------------------------------------------------------------------===//

QuantizerAttr aten::getDtypeQuantizer(Emitter &e, Formula formula,
                                      const NDArray &scales,
                                      const NDArray &zeroPoints,
                                      std::optional<int64_t> axis,
                                      Dtype dtype) {
  if (!isQuantized(dtype)) {
    e.fail("of the quantized dtypes, only qint8 and quint8 are supported");
    return {};
  }
  return getQuantizer(e, formula, scales, zeroPoints, axis, *getRange(dtype));
}

static Value fakeQuantize(Emitter &e, Value input, const NDArray &scale,
                          const NDArray &zeroPoint, int64_t minCode,
                          int64_t maxCode) {
  return e.quantize(input,
                    getQuantizer(e, Formula::RoundThenShift, scale, zeroPoint,
                                 std::nullopt, {minCode, maxCode}));
}

static Value fakeQuantizeAlong(Emitter &e, Formula formula, Value input,
                               const NDArray &scales, const NDArray &zeroPoints,
                               int64_t dim, Interval codes) {
  std::optional<int64_t> axis = e.wrapAxis(dim, getTensorType(input).getRank());
  if (!axis)
    return {};
  return e.quantize(input,
                    getQuantizer(e, formula, scales, zeroPoints, axis, codes));
}

/// Zero points of a float dtype are added before the rounding.
static Value fakeQuantizePerChannel(Emitter &e, Value input,
                                    const NDArray &scales,
                                    const AnyTensor &zeroPoints, int64_t dim,
                                    int64_t minCode, int64_t maxCode) {
  NDArray known;
  if (!unpack(e, zeroPoints.argument, known))
    return e.fail("this quantizer's zero points must be constants");
  return fakeQuantizeAlong(e,
                           getRange(zeroPoints.dtype)
                               ? Formula::RoundThenShift
                               : Formula::FusedShiftThenRound,
                           input, scales, known, dim, {minCode, maxCode});
}

/// A learned zero point is rounded, and kept among the codes.
static NDArray settle(const NDArray &zeroPoints, int64_t minCode,
                      int64_t maxCode) {
  return zeroPoints.map([&](double zeroPoint) {
    return std::min(
        std::max(std::nearbyint(zeroPoint), static_cast<double>(minCode)),
        static_cast<double>(maxCode));
  });
}

static Value learnedFakeQuantize(Emitter &e, Value input, const NDArray &scale,
                                 const NDArray &zeroPoint, int64_t minCode,
                                 int64_t maxCode) {
  return fakeQuantize(e, input, scale, settle(zeroPoint, minCode, maxCode),
                      minCode, maxCode);
}

static Value learnedFakeQuantizePerChannel(Emitter &e, Value input,
                                           const NDArray &scales,
                                           const NDArray &zeroPoints,
                                           int64_t dim, int64_t minCode,
                                           int64_t maxCode) {
  return fakeQuantizeAlong(e, Formula::RoundThenShift, input, scales,
                           settle(zeroPoints, minCode, maxCode), dim,
                           {minCode, maxCode});
}

/// The reader has refreshed `scales` and `zeroPoints` from the observed range.
static Value fusedFakeQuantize(Emitter &e, Value input, bool isObserving,
                               bool isQuantizing, const NDArray &observedMin,
                               Ignored /*observedMax*/, const NDArray &scales,
                               const NDArray &zeroPoints,
                               Ignored /*averagingConstant*/, int64_t minCode,
                               int64_t maxCode, int64_t dim,
                               bool isPerChannel) {
  if (isObserving)
    return e.fail(kObserverIsOnMessage);
  if (!isQuantizing)
    return input;
  if (observedMin.size() == 0 || !observedMin.isFinite())
    return e.fail("this quantizer's observer has never seen data; calibrate or "
                  "train the model first");
  if (isPerChannel)
    return fakeQuantizeAlong(e, Formula::RoundThenShift, input, scales,
                             zeroPoints, dim, {minCode, maxCode});
  return fakeQuantize(e, input, scales, zeroPoints, minCode, maxCode);
}

static Quantized quantize(Emitter &e, Value input, const NDArray &scale,
                          const NDArray &zeroPoint, Dtype dtype) {
  QuantizerAttr quantizer = getDtypeQuantizer(
      e, Formula::FusedShiftThenRound, scale, zeroPoint, std::nullopt, dtype);
  return {e.quantize(input, quantizer), quantizer, dtype};
}

static Quantized quantizePerChannel(Emitter &e, Value input,
                                    const NDArray &scales,
                                    const NDArray &zeroPoints, int64_t axis,
                                    Dtype dtype) {
  QuantizerAttr quantizer = getDtypeQuantizer(e, Formula::ShiftThenRound,
                                              scales, zeroPoints, axis, dtype);
  return {e.quantize(input, quantizer), quantizer, dtype};
}

static Value dequantize(Emitter &, Value input) { return input; }

static Quantized integerRepresentation(Emitter &, const Quantized &input) {
  return {input.value, input.quantizer,
          input.dtype == Dtype::QInt8 ? Dtype::Int8 : Dtype::UInt8};
}

static Argument scaleOf(Emitter &, const Quantized &input) {
  return static_cast<double>(input.quantizer.getScales()[0]);
}

static Argument zeroPointOf(Emitter &, const Quantized &input) {
  return input.quantizer.getZeroPoints()[0];
}

void aten::addQuantizationConverters(ConverterTable &table) {
  table.startGroup("torch.ao quantizers");
  table.add({"aten::_fake_quantize_learnable_per_tensor_affine"},
            learnedFakeQuantize);
  table.add({"aten::_fake_quantize_learnable_per_channel_affine"},
            learnedFakeQuantizePerChannel);
  table.add({"aten::int_repr"}, integerRepresentation);
  table.add({"aten::fake_quantize_per_tensor_affine"}, fakeQuantize);
  table.add({"aten::fake_quantize_per_channel_affine"}, fakeQuantizePerChannel);
  table.add({"aten::fused_moving_avg_obs_fake_quant"}, fusedFakeQuantize);
  table.add({"aten::quantize_per_tensor"}, quantize);
  table.add({"aten::quantize_per_channel"}, quantizePerChannel);
  table.add({"aten::dequantize"}, dequantize);
  table.add({"aten::q_scale"}, scaleOf);
  table.add({"aten::q_zero_point"}, zeroPointOf);
}
