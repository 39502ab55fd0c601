//===- Norms.cpp - Norms and softmax --------------------------------------===//

#include "qtensor/Import/Builder/Layers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

Value qtensor::emitBatchNorm(Emitter &e, Value input,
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
      e.mul(e.sub(input, e.constant(perChannel(mean))), e.constant(factor));
  return beta ? e.add(normalized, e.constant(perChannel(*beta))) : normalized;
}

static std::optional<Reduction> overLastAxes(Real x, int64_t count) {
  return Reduction::over(*x.emitter, x.value,
                         llvm::to_vector(llvm::seq<int64_t>(-count, 0)));
}

static Real overRootMeanSquare(const Reduction &all, Real x, double epsilon) {
  return x * (1 / (all.mean(x * x) + epsilon).apply(Function::Sqrt));
}

/// Gives `x` mean 0 and variance 1 over its last `numAxes` axes.
static Real standardize(Real x, int64_t numAxes, double epsilon) {
  std::optional<Reduction> all = overLastAxes(x, numAxes);
  return all ? overRootMeanSquare(*all, x - all->mean(x), epsilon)
             : x.with(Value());
}

Value qtensor::emitScaleAndShift(Real x, std::optional<Value> gamma,
                                 std::optional<Value> beta,
                                 int64_t numMissing) {
  auto align = [&](Value values) {
    return x.with(x.emitter->unsqueeze(values, getTensorType(values).getRank(),
                                       numMissing));
  };
  if (gamma)
    x = x * align(*gamma);
  return beta ? (x + align(*beta)).value : x.value;
}

Value qtensor::emitLayerNorm(Real x, int64_t numAxes,
                             std::optional<Value> gamma,
                             std::optional<Value> beta, double epsilon) {
  return emitScaleAndShift(standardize(x, numAxes, epsilon), gamma, beta);
}

Value qtensor::emitRMSNorm(Real x, int64_t numAxes, std::optional<Value> gamma,
                           double epsilon) {
  std::optional<Reduction> all = overLastAxes(x, numAxes);
  return all ? emitScaleAndShift(overRootMeanSquare(*all, x, epsilon), gamma,
                                 std::nullopt)
             : Value();
}

Value qtensor::emitGroupNorm(Real x, int64_t groups, std::optional<Value> gamma,
                             std::optional<Value> beta, double epsilon) {
  Emitter &e = *x.emitter;
  SmallVector<Size> sizes = getTensorType(x.value).getSizes();
  std::optional<Size> channels =
      sizes.size() < 2 ? std::nullopt : sizes[1].divide(groups);
  if (!channels)
    return e.fail("this norm needs channels that split into its groups");
  Size length = *channels * getProduct(ArrayRef(sizes).drop_front(2));
  Real rows = x.with(e.reshape(x.value, {sizes[0], groups, length}));
  return emitScaleAndShift(
      x.with(e.reshape(standardize(rows, 1, epsilon).value, sizes)), gamma,
      beta, std::ssize(sizes) - 2);
}

Value qtensor::emitInstanceNorm(Real x, std::optional<Value> gamma,
                                std::optional<Value> beta, double epsilon) {
  int64_t numAxes = getTensorType(x.value).getRank() - 2;
  if (numAxes < 1)
    return x.emitter->fail("an instance norm needs axes after the channels");
  return emitScaleAndShift(standardize(x, numAxes, epsilon), gamma, beta,
                           numAxes);
}

Value qtensor::emitSoftmax(Real x, int64_t axis, bool isLog) {
  std::optional<Reduction> along =
      Reduction::over(*x.emitter, x.value, Ints{axis});
  if (!along)
    return {};
  Real shifted = x - along->max(x);
  Real powers = shifted.apply(Function::Exp), total = along->sum(powers);
  return (isLog ? shifted - total.apply(Function::Log) : powers * (1 / total))
      .value;
}

std::pair<Real, Real> qtensor::emitSafePowers(const Reduction &along, Real x) {
  Real greatest = along.max(x);
  Real powers = (x - (greatest == -HUGE_VAL).select(x.with(0.0), greatest))
                    .apply(Function::QuickExp);
  Real total = along.sum(powers);
  return {powers, (total == 0).select(x.with(1.0), total)};
}
