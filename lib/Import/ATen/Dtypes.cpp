//===- Dtypes.cpp - PyTorch's dtypes, over reals --------------------------===//

#include "Dtypes.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

std::optional<Interval> aten::getRange(Dtype dtype) {
  switch (dtype) {
  case Dtype::Bool:
    return Interval{0, 1};
  case Dtype::UInt8:
  case Dtype::QUInt8:
    return Interval{0, UINT8_MAX};
  case Dtype::Int8:
  case Dtype::QInt8:
    return Interval{INT8_MIN, INT8_MAX};
  case Dtype::UInt16:
    return Interval{0, UINT16_MAX};
  case Dtype::Int16:
    return Interval{INT16_MIN, INT16_MAX};
  case Dtype::Int32:
    return Interval{INT32_MIN, INT32_MAX};
  case Dtype::Int64:
    return Interval{-Interval::kLimit, Interval::kLimit};
  default:
    return std::nullopt;
  }
}

Type aten::getElementType(MLIRContext *context, Dtype dtype) {
  if (dtype == Dtype::Float32 || isQuantized(dtype))
    return Float32Type::get(context);
  if (dtype == Dtype::UInt8 || dtype == Dtype::Bool)
    return IntegerType::get(context, 8, IntegerType::Unsigned);
  std::optional<Interval> range = getRange(dtype);
  return range && dtype != Dtype::UInt16 ? range->getSignedType(context)
                                         : Type();
}

Dtype aten::getDtypeOf(Type elementType) {
  constexpr std::array kDtypes{Dtype::Float32, Dtype::UInt8, Dtype::Int8,
                               Dtype::Int16,   Dtype::Int32, Dtype::Int64};
  return *llvm::find_if(kDtypes, [&](Dtype dtype) {
    return getElementType(elementType.getContext(), dtype) == elementType;
  });
}

Dtype aten::promote(ArrayRef<Argument> operands, bool countsIntegers) {
  // An integer decides over a boolean, a tensor with axes over one without, and
  // that over a number.
  std::pair<bool, int> best{false, -1};
  Interval range{0, 1};
  bool hasFloat = false;
  auto add = [&](Dtype dtype, int priority) {
    std::optional<Interval> own = getRange(dtype);
    std::pair<bool, int> rank{dtype != Dtype::Bool, priority};
    hasFloat |= !own || isQuantized(dtype);
    if (own && rank >= best)
      range = rank == best ? range.hull(*own) : *own;
    best = std::max(best, rank);
  };
  for (const Argument &operand : operands)
    operand.forEachLeaf([&](const Argument &leaf) {
      if (const auto *tensor = leaf.getIf<TensorRef>())
        add((*tensor)->dtype,
            getTensorType((*tensor)->value).getRank() ? 2 : 1);
      else if (const auto *constant = leaf.getIf<Constant>())
        add(constant->dtype, constant->values->getRank() ? 2 : 1);
      else if (leaf.getIf<double>())
        add(Dtype::Float32, 0);
      else if ((leaf.getIf<int64_t>() || leaf.getIf<Size>()) && countsIntegers)
        add(Dtype::Int64, 0);
    });
  if (hasFloat)
    return Dtype::Float32;
  constexpr std::array kNarrowestFirst{Dtype::Bool,  Dtype::UInt8,
                                       Dtype::Int8,  Dtype::Int16,
                                       Dtype::Int32, Dtype::Int64};
  return *llvm::find_if(kNarrowestFirst, [&](Dtype dtype) {
    return getRange(dtype)->contains(range);
  });
}

static Value clampTo(Emitter &e, Value value, Interval range) {
  return e.clamp(value, static_cast<double>(range.low),
                 static_cast<double>(range.high));
}

Value aten::wrapAround(Emitter &e, Value value, Dtype dtype) {
  std::optional<Interval> range = getRange(dtype);
  if (!range || dtype == Dtype::Int64)
    return value;
  if (dtype == Dtype::Bool)
    return e.compare(Relation::NotEqual, value, e.scalar(0));
  auto period = static_cast<double>(range->getCount());
  Value turns =
      e.round(Rounding::Floor,
              e.div(e.add(value, e.scalar(static_cast<double>(-range->low))),
                    e.scalar(period)));
  return clampTo(e, e.add(value, e.mul(turns, e.scalar(-period))), *range);
}

Typed aten::convertDtype(Emitter &e, Typed input, Dtype dtype) {
  std::optional<Interval> from = getRange(input.dtype), to = getRange(dtype);
  if (dtype == input.dtype || dtype == Dtype::Float32)
    return {input.value, dtype};
  if (!to || isQuantized(dtype))
    return {e.fail("a tensor can only be converted to float32, bool or an "
                   "integer dtype")};
  if (dtype == Dtype::Bool || (from && !to->contains(*from)))
    return {wrapAround(e, input.value, dtype), dtype};
  if (from)
    return {input.value, dtype};
  return {clampTo(e, e.round(Rounding::Trunc, input.value), *to), dtype};
}
