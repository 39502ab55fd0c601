//===- Resizes.cpp - Linear and cubic interpolation -----------------------===//
//
// A resized tensor is a weighted sum of a few gathered copies of the input.
//
//===----------------------------------------------------------------------===//

#include "qtensor/Import/Builder/Layers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// For each output along an axis, one input and its weight.
struct Tap {
  Ints positions;
  SmallVector<double> weights;
};

struct Term {
  Value input;
  NDArray weights;
};
} // namespace

/// Keys' cubic kernel, with the parameter that PyTorch and ONNX use.
static double getCubicWeight(double distance) {
  constexpr double kA = -0.75;
  if (distance <= 1)
    return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * kA;
}

static SmallVector<Tap> getTaps(const Stretch &stretch, bool isCubic,
                                bool alignsCorners) {
  SmallVector<Tap> taps(isCubic ? 4 : 2);
  for (int64_t output : llvm::seq(stretch.outputs)) {
    double centre = alignsCorners ? 0 : 0.5;
    double position =
        (static_cast<double>(output) + centre) * stretch.pitch - centre;
    if (!isCubic)
      position = std::max(position, 0.0);
    double source = std::floor(position) - isCubic;
    for (Tap &tap : taps) {
      double distance = std::abs(source - position);
      tap.positions.push_back(
          std::clamp<int64_t>(std::llrint(source++), 0, stretch.axis.size - 1));
      tap.weights.push_back(isCubic ? getCubicWeight(distance) : 1 - distance);
    }
  }
  return taps;
}

static Value addUp(Emitter &e, ArrayRef<Term> terms) {
  Value sum;
  for (const Term &term : terms) {
    Value product = e.mul(e.dropEps(term.input), e.constant(term.weights));
    sum = &term == terms.begin() ? product : e.add(sum, product);
  }
  return sum;
}

Value qtensor::emitInterpolation(Emitter &e, Value input,
                                 ArrayRef<Stretch> stretches, bool isCubic,
                                 bool alignsCorners) {
  // The four corners of a bilinear resize make one rescale. More are summed
  // axis by axis.
  constexpr size_t kMaxTerms = 4;
  int64_t rank = getTensorType(input).getRank();
  NDArray one = NDArray::scalar(rank, 1);
  SmallVector<Term, 0> terms{{input, one}};
  for (const Stretch &stretch : stretches) {
    SmallVector<Tap> taps = getTaps(stretch, isCubic, alignsCorners);
    if (terms.size() * taps.size() > kMaxTerms)
      terms = {{addUp(e, terms), one}};
    int64_t axis = stretch.axis.index;
    for (const Term &term : std::exchange(terms, {}))
      for (const Tap &tap : taps)
        terms.push_back(
            {e.take(term.input, axis, tap.positions),
             term.weights * NDArray::alongAxis(rank, axis, tap.weights)});
  }
  return addUp(e, terms);
}
