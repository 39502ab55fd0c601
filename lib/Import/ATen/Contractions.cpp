//===- Contractions.cpp - Converters of convolutions and matmuls ----------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

//===----------------------------------------------------------------------===//
// Convolution
//===----------------------------------------------------------------------===//

static int64_t getNumWindowAxes(Value weight) {
  return std::max<int64_t>(getTensorType(weight).getRank() - 2, 0);
}

static Value emitPaddedConvolution(Emitter &e, Value input, Value weight,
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

Value aten::emitConvolution(Emitter &e, Value input, Value weight,
                            std::optional<Value> bias, const Ints &strides,
                            const Ints &padding, const Ints &dilations,
                            int64_t groups) {
  return emitPaddedConvolution(e, input, weight, bias,
                               {strides, dilations, padding, padding}, groups);
}

static Value convolutionWithMode(Emitter &e, Value input, Value weight,
                                 std::optional<Value> bias, const Ints &strides,
                                 StringRef mode, const Ints &dilations,
                                 int64_t groups) {
  if (mode == "valid")
    return emitConvolution(e, input, weight, bias, strides, {0}, dilations,
                           groups);
  if (mode != "same" || !getTensorType(weight).getNumElements().isStatic())
    return e.fail("unsupported padding '" + mode + "'");
  int64_t numAxes = getNumWindowAxes(weight);
  WindowSteps steps{strides, Emitter::perAxis(dilations, numAxes), {}, {}};
  Ints shape = getTensorType(weight).getShape();
  for (auto [taps, dilation] :
       llvm::zip(ArrayRef(shape).take_back(numAxes), steps.dilations)) {
    int64_t total = (taps - 1) * dilation;
    steps.padLow.push_back(total / 2);
    steps.padHigh.push_back(total - total / 2);
  }
  return emitPaddedConvolution(e, input, weight, bias, steps, groups);
}

static Value generalConvolution(Emitter &e, Value input, Value weight,
                                std::optional<Value> bias, const Ints &strides,
                                const Ints &padding, const Ints &dilations,
                                bool transposed, Ignored /*outputPadding*/,
                                int64_t groups) {
  if (transposed)
    return e.fail("unsupported op 'aten::conv_transpose'");
  return emitConvolution(e, input, weight, bias, strides, padding, dilations,
                         groups);
}

//===----------------------------------------------------------------------===//
// Matmul
//===----------------------------------------------------------------------===//

/// Returns the last `count` of the letters that stand for batch axes.
static std::string getBatchLetters(int64_t count) {
  return StringRef("pqrstuvwabcd").take_back(count).str();
}

Value aten::emitLinear(Emitter &e, Value input, Value weight,
                       std::optional<Value> bias) {
  std::string rows =
      getBatchLetters(std::max<int64_t>(getTensorType(input).getRank() - 1, 0));
  Value result = e.contract(rows + "k,nk->" + rows + "n", input, weight);
  return bias ? e.add(result, *bias) : result;
}

Value aten::emitMatmul(Emitter &e, Value lhs, Value rhs) {
  std::array operands{lhs, rhs};
  std::array<std::string, 2> letters;
  SmallVector<Size> batch;
  for (Value operand : operands) {
    SmallVector<Size> sizes = getTensorType(operand).getSizes();
    sizes.truncate(sizes.size() - std::min<size_t>(sizes.size(), 2));
    if (sizes.size() > batch.size())
      batch.insert(batch.begin(), sizes.size() - batch.size(), 1);
    for (auto [all, own] :
         llvm::zip(llvm::reverse(batch), llvm::reverse(sizes)))
      all = own == 1 ? all : own;
  }

  // A batch axis that broadcasts is one that the operand does not have.
  std::string result = getBatchLetters(std::ssize(batch));
  for (auto [operand, own] : llvm::zip_equal(operands, letters)) {
    QTensorType type = getTensorType(operand);
    Ints broadcasting;
    for (int64_t axis = 0; axis < type.getRank() - 2; ++axis) {
      size_t position = batch.size() - (type.getRank() - 2) + axis;
      if (type.getSize(axis) == 1 && batch[position] != 1)
        broadcasting.push_back(axis);
      else
        own += result[position];
    }
    operand = e.squeeze(operand, broadcasting);
  }
  std::string rows = getTensorType(lhs).getRank() > 1 ? "m" : "";
  std::string columns = getTensorType(rhs).getRank() > 1 ? "n" : "";
  return e.contract(letters[0] + rows + "k," + letters[1] + "k" + columns +
                        "->" + result + rows + columns,
                    operands[0], operands[1]);
}

static Value addmm(Emitter &e, Value bias, Value lhs, Value rhs, double beta,
                   double alpha) {
  if (beta != 1 || alpha != 1)
    return e.fail("unsupported op 'aten::addmm' with a beta or an alpha");
  return e.add(emitMatmul(e, lhs, rhs), bias);
}

void aten::addContractionConverters(ConverterTable &table) {
  table.add({"aten::conv1d", "aten::conv2d", "aten::conv3d"}, emitConvolution);
  table.add({"aten::conv1d", "aten::conv2d", "aten::conv3d",
             "aten::_convolution_mode"},
            convolutionWithMode);
  table.add({"aten::convolution", "aten::_convolution"}, generalConvolution);
  table.add({"aten::linear"}, emitLinear);
  table.add({"aten::matmul", "aten::mm", "aten::bmm"}, emitMatmul);
  table.add({"aten::addmm"}, addmm);
}
