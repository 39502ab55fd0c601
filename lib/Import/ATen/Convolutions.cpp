//===- Convolutions.cpp - Converters of convolutions ----------------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

static Value convolution(Emitter &e, Value input, Weights weight,
                         std::optional<Value> bias, const Ints &strides,
                         const Ints &padding, const Ints &dilations,
                         int64_t groups) {
  return emitConvolution(e, input, weight.value, bias,
                         {strides, dilations, padding, padding}, groups);
}

static Value transposedConvolution(Emitter &e, Value input, Weights weight,
                                   std::optional<Value> bias,
                                   const Ints &strides, const Ints &padding,
                                   const Ints &outputPadding, int64_t groups,
                                   const Ints &dilations) {
  return emitTransposedConvolution(e, input, weight.value, bias, strides,
                                   padding, outputPadding, groups, dilations);
}

static Value convolutionWithMode(Emitter &e, Value input, Weights weights,
                                 std::optional<Value> bias, const Ints &strides,
                                 StringRef mode, const Ints &dilations,
                                 int64_t groups) {
  Value weight = weights.value;
  if (mode == "valid")
    return convolution(e, input, weights, bias, strides, {0}, dilations,
                       groups);
  if (mode != "same" || !getTensorType(weight).getNumElements().isStatic())
    return e.fail("unsupported padding '" + mode + "'");
  int64_t numAxes = std::max<int64_t>(getTensorType(weight).getRank() - 2, 0);
  WindowSteps steps{strides, Emitter::perAxis(dilations, numAxes), {}, {}};
  Ints shape = getTensorType(weight).getShape();
  for (auto [taps, dilation] :
       llvm::zip(ArrayRef(shape).take_back(numAxes), steps.dilations)) {
    int64_t total = (taps - 1) * dilation;
    steps.padLow.push_back(total / 2);
    steps.padHigh.push_back(total - total / 2);
  }
  return emitConvolution(e, input, weight, bias, steps, groups);
}

static Value generalConvolution(Emitter &e, Value input, Weights weight,
                                std::optional<Value> bias, const Ints &strides,
                                const Ints &padding, const Ints &dilations,
                                bool transposed, const Ints &outputPadding,
                                int64_t groups) {
  if (transposed)
    return transposedConvolution(e, input, weight, bias, strides, padding,
                                 outputPadding, groups, dilations);
  return convolution(e, input, weight, bias, strides, padding, dilations,
                     groups);
}

void aten::addConvolutionConverters(ConverterTable &table) {
  constexpr ResultKind kArithmetic = ResultKind::Arithmetic;
  table.startGroup("Convolutions");
  table.add({"aten::conv_transpose1d", "aten::conv_transpose2d",
             "aten::conv_transpose3d"},
            transposedConvolution, kArithmetic);
  table.add({"aten::conv1d", "aten::conv2d", "aten::conv3d"}, convolution,
            kArithmetic);
  table.add({"aten::conv1d", "aten::conv2d", "aten::conv3d",
             "aten::_convolution_mode"},
            convolutionWithMode, kArithmetic);
  table.add({"aten::convolution", "aten::_convolution"}, generalConvolution,
            kArithmetic);
}
