//===- Normalization.cpp - Converters of norms, softmax and variance ------===//

#include "Converter.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

using MaybeArray = std::optional<NDArray>;
using MaybeValue = std::optional<Value>;

//===----------------------------------------------------------------------===//
// Batch norm
//===----------------------------------------------------------------------===//

static Value batchNorm(Emitter &e, Value input, const MaybeArray &gamma,
                       const MaybeArray &beta, const MaybeArray &mean,
                       const MaybeArray &variance, bool training,
                       Ignored /*momentum*/, double epsilon) {
  if (!mean || !variance)
    return e.decline("this batch norm has no running statistics");
  if (training)
    return e.fail("this batch norm uses the statistics of each batch; call "
                  "eval() on the model");
  return emitBatchNorm(e, input, gamma, beta, *mean, *variance, epsilon);
}

/// The decomposed norms also give their statistics, for the backward pass.
static Argument withStatistics(Value result) {
  Opaque statistics{"the statistics of a norm"};
  return packTuple({pack(result), statistics, statistics});
}

static Argument nativeBatchNorm(Emitter &e, Value input,
                                const MaybeArray &gamma, const MaybeArray &beta,
                                const NDArray &mean, const NDArray &variance,
                                Ignored /*momentum*/, double epsilon) {
  return withStatistics(
      emitBatchNorm(e, input, gamma, beta, mean, variance, epsilon));
}

//===----------------------------------------------------------------------===//
// Norms by an input's own statistics
//===----------------------------------------------------------------------===//

static Value layerNorm(Real x, const Ints &shape, MaybeValue gamma,
                       MaybeValue beta, double epsilon) {
  return emitLayerNorm(x, std::ssize(shape), gamma, beta, epsilon);
}

static Argument nativeLayerNorm(Real x, const Ints &shape, MaybeValue gamma,
                                MaybeValue beta, double epsilon) {
  return withStatistics(layerNorm(x, shape, gamma, beta, epsilon));
}

static Value rmsNorm(Real x, const Ints &shape, MaybeValue gamma,
                     std::optional<double> epsilon) {
  return emitRMSNorm(x, std::ssize(shape), gamma,
                     epsilon.value_or(FLT_EPSILON));
}

static Argument fusedRmsNorm(Real x, const Ints &shape, MaybeValue gamma,
                             std::optional<double> epsilon) {
  return packTuple({pack(rmsNorm(x, shape, gamma, epsilon)),
                    Opaque{"the statistics of a norm"}});
}

static Argument nativeGroupNorm(Real x, MaybeValue gamma, MaybeValue beta,
                                Ignored /*batch*/, Ignored /*channels*/,
                                Ignored /*positions*/, int64_t groups,
                                double epsilon) {
  return withStatistics(emitGroupNorm(x, groups, gamma, beta, epsilon));
}

static Value trackingInstanceNorm(Real x, MaybeValue gamma, MaybeValue beta,
                                  const MaybeArray &mean,
                                  const MaybeArray &variance, bool usesInput,
                                  Ignored /*momentum*/, double epsilon) {
  if (usesInput || !mean || !variance)
    return emitInstanceNorm(x, gamma, beta, epsilon);
  Value normalized =
      emitBatchNorm(*x.emitter, x.value, {}, {}, *mean, *variance, epsilon);
  return emitScaleAndShift(x.with(normalized), gamma, beta,
                           getTensorType(x.value).getRank() - 2);
}

//===----------------------------------------------------------------------===//
// Softmax, variance and vector norms
//===----------------------------------------------------------------------===//

template <bool IsLog>
static Value softmax(Real x, int64_t dim) {
  return emitSoftmax(x, dim, IsLog);
}

template <bool IsLog>
static Value softmaxIn(Real x, int64_t dim, std::optional<Dtype> dtype) {
  if (dtype.value_or(Dtype::Float32) != Dtype::Float32)
    return x.emitter->fail("a softmax can only be taken in float32");
  return softmax<IsLog>(x, dim);
}

static Value safeSoftmax(Real x, int64_t dim, std::monostate /*dtype*/) {
  std::optional<Reduction> along =
      Reduction::over(*x.emitter, x.value, Ints{dim});
  if (!along)
    return {};
  auto [powers, total] = emitSafePowers(*along, x);
  return (powers * (1 / total)).value;
}

/// Returns a power of two that brings `magnitude` to where f32 can square it,
/// and the difference to its neighbour too.
static Real getScaleForSquares(Real magnitude) {
  return (magnitude > 0x1p44)
      .select(magnitude.with(0x1p-80),
              (magnitude < 0x1p-36)
                  .select(magnitude.with(0x1p84), magnitude.with(1.0)));
}

/// Whether `value` is made from quantized tensors by ops that integers can do.
static bool followsQuantizers(Value value) {
  constexpr size_t kMaxVisited = 64;
  SetVector<Operation *> reached;
  reached.insert(value.getDefiningOp());
  for (size_t index = 0; index < reached.size(); ++index) {
    Operation *op = reached[index];
    if (!op || hasAnyTrait<IsTranscendental>(op) || index == kMaxVisited)
      return false;
    if (!isa<QuantizeOp, DequantizeOp, RoundOp>(op))
      for (Value operand : op->getOperands())
        reached.insert(operand.getDefiningOp());
  }
  return true;
}

template <bool IsRoot>
static Value variance(Real x, const std::optional<Ints> &dims,
                      std::optional<double> correction, bool keepDims) {
  std::optional<Reduction> all = Reduction::over(*x.emitter, x.value, dims);
  if (!all)
    return {};
  Real freedom =
      (all->count(x) - correction.value_or(1)).clamp(0, std::nullopt);
  if (followsQuantizers(x.value)) {
    Real centred = x - all->mean(x);
    Real result = all->sum(centred * centred) / freedom;
    return all->finish(IsRoot ? result.apply(Function::Sqrt) : result,
                       keepDims);
  }
  // Floats may overflow or cancel in f32, where PyTorch's f64 does not.
  Real scale = getScaleForSquares(all->max(x.max(-x))), scaled = x * scale;
  Real centred = scaled - all->mean(scaled);
  // This is zero, but for the error of the mean.
  Real drift = all->sum(centred);
  Real squares = all->sum(centred * centred) - drift * (drift / all->count(x));
  Real result = squares.clamp(0, std::nullopt) / freedom;
  return all->finish(IsRoot ? result.apply(Function::Sqrt) / scale
                            : result / scale / scale,
                     keepDims);
}

template <bool IsRoot>
static Value varianceOfAll(Real x, double correction, std::monostate,
                           std::monostate) {
  return variance<IsRoot>(x, std::nullopt, correction, /*keepDims=*/false);
}

static Real getNorm(const Reduction &all, Real x, double order) {
  if (order == 0)
    return all.sum(1 - (x == 0));
  // The power of a lone element could overflow.
  if (order == 1 || all.getCount() == 1)
    return all.sum(x.abs());
  if (order == 2)
    return all.sum(x * x).apply(Function::Sqrt);
  if (order < 0 || order == HUGE_VAL)
    all.requireElements(x);
  if (order == HUGE_VAL)
    return all.max(x.abs());
  if (order == -HUGE_VAL)
    return all.min(x.abs());
  return all.sum(x.abs().pow(x.with(order))).pow(x.with(1 / order));
}

static Value vectorNorm(Real x, std::optional<double> order,
                        const std::optional<Ints> &dims,
                        std::optional<bool> keepDims,
                        std::optional<Dtype> dtype) {
  if (dtype.value_or(Dtype::Float32) != Dtype::Float32)
    return x.emitter->fail("a norm can only be taken in float32");
  std::optional<Reduction> all = Reduction::over(*x.emitter, x.value, dims);
  return all ? all->finish(getNorm(*all, x, order.value_or(2)), keepDims)
             : Value();
}

/// The overloads that take no axes have the dtype third.
static Value normOfAll(Real x, std::optional<double> order,
                       std::optional<Dtype> dtype, std::monostate) {
  return vectorNorm(x, order, std::nullopt, /*keepDims=*/false, dtype);
}

/// Scales down each slice along `dim` whose norm is above `limit`.
static Value renorm(Real x, double order, int64_t dim, double limit) {
  constexpr double kEpsilon = 1e-7;
  int64_t rank = getTensorType(x.value).getRank();
  std::optional<int64_t> axis = x.emitter->wrapAxis(dim, rank);
  if (!axis)
    return {};
  if (rank < 2)
    return x.emitter->fail("renorm needs at least two axes");
  Ints others = llvm::to_vector(llvm::seq(rank));
  llvm::erase(others, *axis);
  std::optional<Reduction> all = Reduction::over(*x.emitter, x.value, others);
  if (!all)
    return {};
  Real norm = getNorm(*all, x, order);
  return (x * (norm > limit).select(limit / (norm + kEpsilon), x.with(1.0)))
      .value;
}

void aten::addNormalizationConverters(ConverterTable &table) {
  table.startGroup("Norms");
  table.add({"aten::batch_norm"}, batchNorm);
  table.add({"aten::_native_batch_norm_legit_no_training"}, nativeBatchNorm);
  table.add({"aten::layer_norm"}, layerNorm);
  table.add({"aten::native_layer_norm"}, nativeLayerNorm);
  table.add({"aten::rms_norm"}, rmsNorm);
  table.add({"aten::_fused_rms_norm"}, fusedRmsNorm);
  table.add({"aten::group_norm"}, emitGroupNorm);
  table.add({"aten::native_group_norm"}, nativeGroupNorm);
  table.add({"aten::instance_norm"}, trackingInstanceNorm);
  table.add({"aten::instance_norm"}, emitInstanceNorm);
  table.add({"aten::softmax"}, softmaxIn<false>);
  table.add({"aten::log_softmax"}, softmaxIn<true>);
  table.add({"aten::_safe_softmax"}, safeSoftmax);
  table.add({"aten::_softmax"}, softmax<false>);
  table.add({"aten::_log_softmax"}, softmax<true>);
  table.add({"aten::var"}, varianceOfAll<false>);
  table.add({"aten::var"}, variance<false>);
  table.add({"aten::std"}, varianceOfAll<true>);
  table.add({"aten::std"}, variance<true>);
  table.add({"aten::norm"}, normOfAll);
  table.add({"aten::linalg_vector_norm", "aten::norm"}, vectorNorm);
  table.add({"aten::renorm"}, renorm);
  table.allowAxisOfScalar({"aten::softmax", "aten::log_softmax",
                           "aten::_safe_softmax", "aten::_softmax",
                           "aten::_log_softmax", "aten::var", "aten::std",
                           "aten::linalg_vector_norm", "aten::norm"});
}
