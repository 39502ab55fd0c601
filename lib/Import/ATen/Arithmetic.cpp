//===- Arithmetic.cpp - Converters of elementwise ATen ops ----------------===//

#include "Converter.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

static Value scale(Emitter &e, Value input, double factor) {
  return factor == 1 ? input : e.mul(input, e.scalar(factor));
}

static Value add(Emitter &e, Value lhs, Value rhs, double alpha) {
  return e.add(lhs, scale(e, rhs, alpha));
}

static Value subConstant(Emitter &e, Value lhs, const NDArray &rhs,
                         double alpha) {
  return e.add(lhs, e.constant(rhs.map([&](double c) { return -alpha * c; })));
}

static Value sub(Emitter &e, Value lhs, Value rhs, double alpha) {
  if (std::optional<NDArray> constant = getConstantElements(rhs))
    return subConstant(e, lhs, *constant, alpha);
  return add(e, lhs, rhs, -alpha);
}

static Value rsub(Emitter &e, Value subtrahend, Value minuend, double alpha) {
  return sub(e, minuend, subtrahend, alpha);
}

static Value neg(Emitter &e, Value input) { return scale(e, input, -1); }

static Value mul(Emitter &e, Value lhs, Value rhs) { return e.mul(lhs, rhs); }

static Value divide(Emitter &e, Value lhs, Value rhs,
                    std::monostate /*roundingMode*/) {
  return e.div(lhs, rhs);
}

static Value clamp(Emitter &e, Value input, std::optional<double> min,
                   std::optional<double> max) {
  return e.clamp(input, min, max);
}

static Value clampMax(Emitter &e, Value input, double max) {
  return e.clamp(input, std::nullopt, max);
}

static Value relu(Emitter &e, Value input) { return e.relu(input); }

static Value relu6(Emitter &e, Value input) { return e.clamp(input, 0, 6); }

Value aten::emitBatchNorm(Emitter &e, Value input,
                          const std::optional<NDArray> &gamma,
                          const std::optional<NDArray> &beta,
                          const NDArray &mean, const NDArray &variance,
                          double epsilon) {
  QTensorType type = getTensorType(input);
  for (const NDArray &values :
       {mean, variance, gamma.value_or(mean), beta.value_or(mean)})
    if (type.getRank() < 2 || type.getSize(1) != values.size()) {
      e.emitError() << "this batch norm has " << values.size()
                    << " channels, but the input's shape is " << type.getAxes();
      return {};
    }
  auto perChannel = [&](const NDArray &values) {
    return NDArray::alongAxis(type.getRank(), 1, values.getValues());
  };
  NDArray factor = perChannel(variance).map(
      [&](double value) { return 1 / std::sqrt(value + epsilon); });
  if (gamma)
    factor = factor * perChannel(*gamma);
  // The mean and beta stay apart, which keeps both exact until they are folded
  // into a requantizer in double precision.
  Value normalized =
      e.mul(subConstant(e, input, perChannel(mean), 1), e.constant(factor));
  return beta ? e.add(normalized, e.constant(perChannel(*beta))) : normalized;
}

static Value batchNorm(Emitter &e, Value input,
                       const std::optional<NDArray> &gamma,
                       const std::optional<NDArray> &beta,
                       const std::optional<NDArray> &mean,
                       const std::optional<NDArray> &variance, bool training,
                       Ignored /*momentum*/, double epsilon) {
  if (training || !mean || !variance)
    return e.fail("this batch norm uses the statistics of each batch; call "
                  "eval() on the model, and keep track_running_stats on");
  return emitBatchNorm(e, input, gamma, beta, *mean, *variance, epsilon);
}

static Argument dropout(Emitter &e, const Argument &input, double probability,
                        bool training) {
  if (training && probability != 0)
    return pack(e.fail("this dropout is in training mode; call eval() on the "
                       "model"));
  return input;
}

void aten::addArithmeticConverters(ConverterTable &table) {
  table.add({"aten::add"}, add);
  table.add({"aten::sub"}, sub);
  table.add({"aten::rsub"}, rsub);
  table.add({"aten::neg"}, neg);
  table.add({"aten::mul"}, mul);
  table.add({"aten::div"}, divide);
  table.add({"aten::clamp", "aten::clip", "aten::clamp_min", "aten::hardtanh",
             "quantized::clamp"},
            clamp, ResultKind::Rounded);
  table.add({"aten::clamp_max"}, clampMax, ResultKind::Rounded);
  table.add({"aten::relu"}, relu, ResultKind::Selected);
  table.add({"aten::relu6", "quantized::relu6"}, relu6, ResultKind::Rounded);
  table.add({"aten::batch_norm"}, batchNorm);
  table.add({"aten::dropout", "aten::feature_dropout", "aten::alpha_dropout"},
            dropout);
}
