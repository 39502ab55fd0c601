//===- Resizes.cpp - Linear and cubic interpolation -----------------------===//
//
// Along each axis in turn, a resized tensor is a weighted sum of a few gathered
// copies. So the positions and the weights are lists, and never images.
//
//===----------------------------------------------------------------------===//

#include "qtensor/Import/Builder/Layers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// For each output along an axis, one input and its weight.
struct Tap {
  Value input;
  Value weights;
};
} // namespace

double Stretch::getPitch() const {
  auto in = static_cast<double>(inputs.getStatic());
  auto out = static_cast<double>(outputs.getStatic());
  if (alignsCorners)
    return out > 1 ? (in - 1) / (out - 1) : 0;
  return factor > 0 ? 1 / factor : in / out;
}

Real Stretch::emitPositions(Emitter &e, int64_t rank, double centre) const {
  // A rounding of what has no eps is done in f32, and so is all that follows.
  auto toFloat = [&](Value whole) {
    return Real{&e, e.dropEps(whole)}.round(Rounding::NearestEven);
  };
  Real indices = toFloat(e.iota(rank, axis, outputs));
  Real in = toFloat(e.number(inputs)), out = toFloat(e.number(outputs));
  if (alignsCorners)
    return indices * ((in - 1) / (out - 1).clamp(1, std::nullopt));
  return (indices + centre) * (factor > 0 ? in.with(1 / factor) : in / out) -
         centre;
}

/// Keys' cubic kernel, with the parameter that PyTorch and ONNX use, at a
/// distance that `isNear` or else is from 1 to 2.
template <typename Number>
static Number getCubicWeight(Number distance, bool isNear) {
  constexpr double kA = -0.75;
  if (isNear)
    return (distance * (kA + 2) - (kA + 3)) * distance * distance + 1.0;
  return (((distance - 5.0) * distance + 8.0) * distance - 4.0) * kA;
}

/// Returns the weight of the input at `offset` from the one that an output lies
/// `fraction` behind.
template <typename Number>
static Number getTapWeight(Number fraction, int offset, bool isCubic) {
  if (!isCubic)
    return offset == 0 ? 1.0 - fraction : fraction;
  auto place = static_cast<double>(offset);
  return getCubicWeight(offset <= 0 ? fraction - place : place - fraction,
                        offset == 0 || offset == 1);
}

static Tap emitStaticTap(Emitter &e, Value input, const Stretch &stretch,
                         int offset, bool isCubic) {
  Ints sources;
  SmallVector<double> weights;
  double centre = stretch.alignsCorners ? 0 : 0.5;
  for (int64_t output : llvm::seq(stretch.outputs.getStatic())) {
    double position =
        (static_cast<double>(output) + centre) * stretch.getPitch() - centre;
    if (!isCubic)
      position = std::max(position, 0.0);
    double whole = std::floor(position);
    sources.push_back(std::clamp<int64_t>(std::llrint(whole) + offset, 0,
                                          stretch.inputs.getStatic() - 1));
    weights.push_back(getTapWeight(position - whole, offset, isCubic));
  }
  return {e.take(input, stretch.axis, sources),
          e.constant(NDArray::alongAxis(getTensorType(input).getRank(),
                                        stretch.axis, weights))};
}

static Tap emitRunTimeTap(Emitter &e, Value input, const Stretch &stretch,
                          int offset, bool isCubic) {
  Real position = stretch.emitPositions(e, getTensorType(input).getRank(), 0.5);
  if (!isCubic)
    position = position.clamp(0, std::nullopt);
  Real whole = position.round(Rounding::Floor);
  Real source = (whole + offset).round(Rounding::NearestEven);
  return {e.gatherClamped(input, source.value, stretch.axis),
          getTapWeight(position - whole, offset, isCubic).value};
}

Value qtensor::emitInterpolation(Emitter &e, Value input,
                                 ArrayRef<Stretch> stretches, bool isCubic) {
  // The last axis is the dearest to gather along, so it goes while the others
  // are still short.
  for (const Stretch &stretch : llvm::reverse(stretches)) {
    Value sum;
    for (int offset : llvm::seq(isCubic ? -1 : 0, isCubic ? 3 : 2)) {
      Tap tap = (stretch.isStatic() ? emitStaticTap : emitRunTimeTap)(
          e, input, stretch, offset, isCubic);
      Value product = e.mul(e.dropEps(tap.input), tap.weights);
      sum = sum ? e.add(sum, product) : product;
      if (!sum)
        return {};
    }
    input = sum;
  }
  return input;
}
