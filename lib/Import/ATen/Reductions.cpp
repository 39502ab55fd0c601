//===- Reductions.cpp - Converters of ops along whole axes ----------------===//

#include "Converter.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

using Dims = std::optional<Ints>;

using Combine = Real (*)(const Reduction &, Real);

static Real sumOf(const Reduction &all, Real x) { return all.sum(x); }
static Real meanOf(const Reduction &all, Real x) { return all.mean(x); }

static Real maxOf(const Reduction &all, Real x) {
  all.requireElements(x);
  return all.max(x);
}
static Real minOf(const Reduction &all, Real x) { return -maxOf(all, -x); }

/// Unlike a maximum, a sum is also defined for an empty axis.
static Real isAnySet(const Reduction &all, Real flags) {
  return all.getCount().isStatic() ? all.max(flags) : all.sum(flags) > 0;
}

static Real anyOf(const Reduction &all, Real x) {
  return isAnySet(all, 1 - (x == 0));
}
static Real allOf(const Reduction &all, Real x) {
  return 1 - isAnySet(all, x == 0);
}

template <Combine Fn>
static Value reduce(Emitter &e, Value input, const Dims &dims,
                    std::optional<bool> keepDims) {
  std::optional<Reduction> all = Reduction::over(e, input, dims);
  return all ? all->finish(Fn(*all, {&e, input}), keepDims) : Value();
}

template <Combine Fn>
static Value reduceAll(Emitter &e, Value input, std::monostate) {
  return reduce<Fn>(e, input, std::nullopt, false);
}

template <Combine Fn>
static Typed test(Emitter &e, Typed input, const Dims &dims,
                  std::optional<bool> keepDims) {
  // For these two ops, an empty list means no axis.
  Value flags = dims && dims->empty()
                    ? Fn(Reduction(), {&e, input.value}).value
                    : reduce<Fn>(e, input.value, dims, keepDims);
  return {flags, input.dtype == Dtype::UInt8 ? Dtype::UInt8 : Dtype::Bool};
}

Typed aten::prepareSum(Emitter &e, Typed input, std::optional<Dtype> dtype) {
  bool isInteger = getRange(input.dtype) && !isQuantized(input.dtype);
  return convertDtype(
      e, input, dtype.value_or(isInteger ? Dtype::Int64 : Dtype::Float32));
}

static Typed sum(Emitter &e, Typed input, const Dims &dims, bool keepDims,
                 std::optional<Dtype> dtype) {
  input = prepareSum(e, input, dtype);
  return {
      wrapAround(e, reduce<sumOf>(e, input.value, dims, keepDims), input.dtype),
      input.dtype};
}

/// The overloads that take no axes have the dtype second.
static Typed sumAll(Emitter &e, Typed input, std::optional<Dtype> dtype,
                    std::monostate) {
  return sum(e, input, std::nullopt, false, dtype);
}

static Value mean(Emitter &e, Value input, const Dims &dims, bool keepDims,
                  std::optional<Dtype> dtype) {
  if (dtype.value_or(Dtype::Float32) != Dtype::Float32)
    return e.fail("a mean can only be taken in float32");
  return reduce<meanOf>(e, input, dims, keepDims);
}

static Value meanAll(Emitter &e, Value input, std::optional<Dtype> dtype,
                     std::monostate) {
  return mean(e, input, std::nullopt, false, dtype);
}

static Real withoutNaNs(Real x) { return x.isNaN().select(x.with(0.0), x); }

static Typed nanSum(Emitter &e, Typed input, const Dims &dims, bool keepDims,
                    std::optional<Dtype> dtype) {
  input.value = withoutNaNs({&e, input.value}).value;
  return sum(e, input, dims, keepDims, dtype);
}

static Value nanMean(Real x, const Dims &dims, bool keepDims,
                     std::monostate /*dtype*/) {
  return reduce<[](const Reduction &all, Real y) {
    return all.sum(withoutNaNs(y)) / all.sum(1 - y.isNaN());
  }>(*x.emitter, x.value, dims, keepDims);
}

static Typed countNonzero(Emitter &e, Value input, const Dims &dims) {
  return {reduce<sumOf>(e, (1 - (Real{&e, input} == 0)).value, dims, false),
          Dtype::Int64};
}

static Argument minAndMax(Emitter &e, Value input, const Dims &dims,
                          bool keepDims) {
  Value least = reduce<minOf>(e, input, dims, keepDims);
  if (!least)
    return Poison();
  return packTuple(
      {pack(least), pack(reduce<maxOf>(e, input, dims, keepDims))});
}

static Value logSumExp(Real x, const Dims &dims, bool keepDims) {
  return reduce<[](const Reduction &all, Real y) {
    Real greatest = all.max(y);
    Real shift = (greatest.abs() == HUGE_VAL).select(y.with(0.0), greatest);
    return all.sum((y - shift).apply(Function::Exp)).apply(Function::Log) +
           shift;
  }>(*x.emitter, x.value, dims, keepDims);
}

void aten::addReductionConverters(ConverterTable &table) {
  constexpr ResultKind kSelected = ResultKind::Selected;
  table.startGroup("Reductions");
  table.add({"aten::sum"}, sumAll);
  table.add({"aten::sum"}, sum);
  table.add({"aten::mean"}, meanAll, ResultKind::Averaged);
  table.add({"aten::mean"}, mean, ResultKind::Averaged);
  table.add({"aten::nansum"}, nanSum);
  table.add({"aten::nanmean"}, nanMean);
  table.add({"aten::count_nonzero"}, countNonzero);
  table.add({"aten::logsumexp"}, logSumExp);
  table.add({"aten::aminmax"}, minAndMax, kSelected);
  table.add({"aten::amax"}, reduce<maxOf>, kSelected);
  table.add({"aten::amin"}, reduce<minOf>, kSelected);
  table.add({"aten::max"}, reduceAll<maxOf>, kSelected);
  table.add({"aten::min"}, reduceAll<minOf>, kSelected);
  table.add({"aten::any", "aten::_is_any_true"}, test<anyOf>);
  table.add({"aten::all", "aten::_is_all_true"}, test<allOf>);
  table.allowAxisOfScalarInGroup();
}
