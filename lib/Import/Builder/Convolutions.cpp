//===- Convolutions.cpp - Convolutions, plain and transposed --------------===//

#include "qtensor/Import/Builder/Layers.h"

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// Convolution
//===----------------------------------------------------------------------===//

static int64_t getNumWindowAxes(Value weight) {
  return std::max<int64_t>(getTensorType(weight).getRank() - 2, 0);
}

Value qtensor::emitConvolution(Emitter &e, Value input, Value weight,
                               std::optional<Value> bias, WindowSteps steps,
                               int64_t groups) {
  int64_t numAxes = getNumWindowAxes(weight);
  for (Ints *values :
       {&steps.strides, &steps.dilations, &steps.padLow, &steps.padHigh})
    *values = Emitter::perAxis(*values, numAxes);
  bool lacksBatch = getTensorType(input).getRank() == numAxes + 1;
  Value result =
      e.conv(lacksBatch ? e.unsqueeze(input, 0) : input, weight, steps, groups);
  if (bias)
    result = e.add(result,
                   e.unsqueeze(*bias, getTensorType(*bias).getRank(), numAxes));
  return lacksBatch ? e.squeeze(result, 0) : result;
}

//===----------------------------------------------------------------------===//
// Transposed convolution
//===----------------------------------------------------------------------===//

namespace {
/// One axis of a transposed convolution. Its outputs fall into `stride` phases,
/// each of which is an ordinary convolution with some of the taps.
struct PhasedAxis {
  /// The tap that each phase has at each place, or one past the last for none.
  Ints taps;
  int64_t numPlaces;
  int64_t dilation;
  int64_t padLow;
  int64_t padHigh;
  /// The part of the interleaved phases that is the result.
  int64_t start;
  Size outputs;
};
} // namespace

static PhasedAxis splitIntoPhases(Size inputs, int64_t numTaps, int64_t stride,
                                  int64_t dilation, int64_t padding,
                                  int64_t outputPadding) {
  PhasedAxis axis;
  int64_t extent = (numTaps - 1) * dilation + 1;
  // That of one input, to which each of the others adds a stride.
  int64_t outputs = extent - 2 * padding + outputPadding;
  axis.outputs = inputs * stride + (outputs - stride);
  axis.dilation = stride == 1 ? dilation : 1;
  axis.numPlaces = llvm::divideCeilSigned(extent, stride * axis.dilation);
  for (int64_t phase : llvm::seq(stride)) {
    for (int64_t place : llvm::reverse(llvm::seq(axis.numPlaces))) {
      int64_t offset = place * axis.dilation * stride + phase;
      axis.taps.push_back(offset < extent && offset % dilation == 0
                              ? offset / dilation
                              : numTaps);
    }
  }
  int64_t reach = (axis.numPlaces - 1) * axis.dilation;
  int64_t skipped = std::min(padding / stride, reach);
  axis.padLow = reach - skipped;
  axis.padHigh = std::max<int64_t>((padding + outputs - 1) / stride, 0);
  axis.start = padding - skipped * stride;
  return axis;
}

/// Turns `[inputs, outputs / groups, taps...]` into the weights of a
/// convolution whose outputs are ordered by group, then by phase, then by
/// channel.
static Value arrangeByPhase(Emitter &e, Value weight, int64_t groups,
                            ArrayRef<int64_t> strides,
                            ArrayRef<PhasedAxis> axes) {
  Ints shape = getTensorType(weight).getShape();
  SmallVector<Size> split{groups, shape[0] / groups, shape[1]};
  SmallVector<Size> merged{Size(groups) * shape[1], shape[0] / groups};
  Ints order{0}, places;
  for (auto [index, stride, axis] : llvm::enumerate(strides, axes)) {
    auto along = static_cast<int64_t>(index) + 2;
    if (weight && llvm::is_contained(axis.taps, shape[along])) {
      SmallVector<Size> sizes = getTensorType(weight).getSizes();
      sizes[along] = 1;
      weight = e.concat({weight, e.broadcastTo(e.scalar(0), sizes)}, along);
    }
    weight = e.take(weight, along, axis.taps);
    order.push_back(std::ssize(split));
    places.push_back(std::ssize(split) + 1);
    split.append({stride, axis.numPlaces});
    merged[0] = merged[0] * stride;
    merged.push_back(axis.numPlaces);
  }
  order.append({2, 1});
  llvm::append_range(order, places);
  return e.reshape(e.transpose(e.reshape(weight, split), order), merged);
}

/// Moves the phases out of the channels of `phases`, in between its positions.
static Value interleavePhases(Emitter &e, Value phases, int64_t groups,
                              int64_t groupOutputs, ArrayRef<int64_t> strides) {
  if (!phases)
    return {};
  SmallVector<Size> sizes = getTensorType(phases).getSizes();
  int64_t numAxes = std::ssize(strides);
  SmallVector<Size> split{sizes[0], groups};
  llvm::append_range(split, strides);
  split.push_back(groupOutputs);
  llvm::append_range(split, llvm::drop_begin(sizes, 2));
  Ints order{0, 1, 2 + numAxes};
  sizes[1] = groups * groupOutputs;
  for (int64_t index : llvm::seq(numAxes)) {
    order.append({3 + numAxes + index, 2 + index});
    sizes[2 + index] = sizes[2 + index] * strides[index];
  }
  return e.reshape(e.transpose(e.reshape(phases, split), order), sizes);
}

Value qtensor::emitTransposedConvolution(
    Emitter &e, Value input, Value weight, std::optional<Value> bias,
    const Ints &allStrides, const Ints &padding, const Ints &outputPadding,
    int64_t groups, const Ints &dilations) {
  int64_t numAxes = getNumWindowAxes(weight);
  Ints shape = getTensorType(weight).getShape();
  bool lacksBatch = getTensorType(input).getRank() == numAxes + 1;
  input = lacksBatch ? e.unsqueeze(input, 0) : input;
  if (numAxes == 0 || ShapedType::isDynamicShape(shape) || groups < 1 ||
      shape[0] % groups != 0)
    return e.fail("a transposed convolution needs a static weight, whose input "
                  "channels split into its groups");

  constexpr int64_t kMaxStep = 1 << 12;
  Ints strides = Emitter::perAxis(allStrides, numAxes);
  SmallVector<PhasedAxis> axes;
  WindowSteps steps{Ints(numAxes, 1), {}, {}, {}};
  for (auto [index, stride, dilation, low, extra] : llvm::zip(
           llvm::seq(numAxes), strides, Emitter::perAxis(dilations, numAxes),
           Emitter::perAxis(padding, numAxes),
           Emitter::perAxis(outputPadding, numAxes))) {
    if (!e.wrapAxis(index + 2, getTensorType(input).getRank()))
      return {};
    if (std::min(stride, dilation) < 1 || std::min(low, extra) < 0 ||
        std::max({stride, dilation, low, extra}) > kMaxStep)
      return e.fail(
          "a transposed convolution needs a stride and a dilation from "
          "1, and padding from 0, to " +
          Twine(kMaxStep));
    if (extra >= std::max(stride, dilation))
      return e.fail("a transposed convolution's output padding must be less "
                    "than its stride or its dilation");
    const PhasedAxis &axis = axes.emplace_back(
        splitIntoPhases(getTensorType(input).getSize(index + 2),
                        shape[index + 2], stride, dilation, low, extra));
    if (axis.outputs.getUpperBound() < 1)
      return e.fail("this transposed convolution's padding leaves no outputs");
    steps.dilations.push_back(axis.dilation);
    steps.padLow.push_back(axis.padLow);
    steps.padHigh.push_back(axis.padHigh);
  }
  if (std::ssize(axes) != numAxes || std::ssize(strides) != numAxes ||
      (bias && getTensorType(*bias).getShape() != Ints{groups * shape[1]}))
    return e.fail("a transposed convolution needs a stride, a dilation and "
                  "padding for each axis, and a bias for each output channel");

  Value phases = e.conv(input, arrangeByPhase(e, weight, groups, strides, axes),
                        steps, groups);
  // With the bias in front of the moves, a quantizer can join it there.
  if (bias && phases) {
    Ints channels;
    forEachIndex({groups, ShapedType::getNumElements(strides), shape[1]},
                 [&](ArrayRef<int64_t> at) {
                   channels.push_back(at[0] * shape[1] + at[2]);
                 });
    phases = e.add(phases, e.unsqueeze(e.take(*bias, 0, channels), 1, numAxes));
  }
  Value result = interleavePhases(e, phases, groups, shape[1], strides);
  for (auto [index, axis] : llvm::enumerate(axes))
    result = e.slice(result, static_cast<int64_t>(index) + 2, axis.start,
                     axis.outputs);
  return lacksBatch ? e.squeeze(result, 0) : result;
}
