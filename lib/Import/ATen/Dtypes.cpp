//===- Dtypes.cpp - PyTorch's dtypes, over reals --------------------------===//

#include "Dtypes.h"

#include "Converter.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

bool aten::isIntegral(Dtype dtype) {
  return getRange(dtype) && !isQuantized(dtype);
}

std::string aten::getName(Dtype dtype) {
  constexpr std::array kNames{
      "uint8",   "int8",    "int16",     "int32",     "int64",      "float16",
      "float32", "float64", "complex32", "complex64", "complex128", "bool",
      "qint8",   "quint8",  "qint32",    "bfloat16"};
  size_t number = llvm::to_underlying(dtype);
  if (dtype == Dtype::UInt16)
    return "uint16";
  return number < kNames.size() ? kNames[number]
                                : "dtype " + std::to_string(number);
}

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

//===----------------------------------------------------------------------===//
// Promotion, as in ATen/native/TypeProperties.cpp
//===----------------------------------------------------------------------===//

static Dtype promotePair(Dtype first, Dtype second) {
  if (first == second)
    return first;
  if (isIntegral(first) != isIntegral(second))
    return isIntegral(first) ? second : first;
  if (!isIntegral(first))
    return first == Dtype::Float64 || second == Dtype::Float64 ? Dtype::Float64
                                                               : Dtype::Float32;
  constexpr std::array kNarrowestFirst{Dtype::UInt8, Dtype::Int8, Dtype::Int16,
                                       Dtype::Int32, Dtype::Int64};
  return *llvm::find_if(kNarrowestFirst, [&](Dtype dtype) {
    return getRange(dtype)->contains(getRange(first)->hull(*getRange(second)));
  });
}

Dtype aten::promote(ArrayRef<Argument> operands) {
  enum Tier : uint8_t { WithAxes, WithoutAxes, Number };
  std::array<std::optional<Dtype>, 3> tiers;
  auto add = [&](Dtype dtype, Tier tier) {
    if (isQuantized(dtype) || (tier == Number && !isIntegral(dtype)))
      dtype = Dtype::Float32;
    tiers[tier] = promotePair(tiers[tier].value_or(dtype), dtype);
  };
  auto getTier = [](int64_t rank) { return rank ? WithAxes : WithoutAxes; };
  for (const Argument &operand : operands)
    operand.forEachLeaf([&](const Argument &leaf) {
      if (const auto *tensor = leaf.getIf<TensorRef>())
        add((*tensor)->dtype,
            getTier(getTensorType((*tensor)->value).getRank()));
      else if (const auto *constant = leaf.getIf<Constant>())
        add(constant->dtype,
            constant->isNumber ? Number : getTier(constant->values.getRank()));
      else if (leaf.getIf<double>())
        add(Dtype::Float32, Number);
      else if (leaf.getIf<bool>())
        add(Dtype::Bool, Number);
      else if (leaf.getIf<int64_t>() || leaf.getIf<Size>())
        add(Dtype::Int64, Number);
    });

  // A later tier has a say only with a higher category: integers over
  // booleans, and floats over both.
  auto getCategory = [](Dtype dtype) {
    return isIntegral(dtype) ? int{dtype != Dtype::Bool} : 2;
  };
  std::optional<Dtype> result;
  for (std::optional<Dtype> tier : tiers)
    if (tier && (!result || getCategory(*tier) > getCategory(*result)))
      result = tier;
  return result.value_or(Dtype::Float32);
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

static int64_t wrapInteger(int64_t value, Dtype dtype) {
  if (dtype == Dtype::Bool)
    return value != 0;
  if (dtype == Dtype::Int64)
    return value;
  Interval range = *getRange(dtype);
  return range.low +
         llvm::mod(value % range.getCount() - range.low, range.getCount());
}

/// Converts to an integral `dtype`. As on x86, a float goes through int32 or
/// int64, and becomes the least of those if it does not fit.
static double convertNumber(double value, bool isInteger, Dtype dtype) {
  if (dtype == Dtype::Bool)
    return value != 0;
  if (isInteger && dtype == Dtype::Int64)
    return value;
  double end = isInteger || dtype == Dtype::Int64 ? 0x1p63 : 0x1p31;
  value = std::abs(value) < end ? value : -end;
  return static_cast<double>(wrapInteger(static_cast<int64_t>(value), dtype));
}

/// Whether f32 rounds some integers of `dtype`.
static bool isWide(Dtype dtype) {
  return dtype == Dtype::Int32 || dtype == Dtype::Int64;
}

/// Whether the values of `from` keep their meaning in `to`.
static bool fits(Dtype from, Dtype to) {
  if (!isIntegral(to))
    return !isWide(from);
  return isIntegral(from) && getRange(to)->contains(*getRange(from));
}

Argument aten::castOperand(Emitter &e, const Argument &operand, Dtype dtype) {
  if (const auto *sequence = operand.getIf<Sequence>()) {
    Sequence cast = *sequence;
    for (Argument &element : cast.elements)
      element = castOperand(e, element, dtype);
    return cast;
  }
  if (const auto *tensor = operand.getIf<TensorRef>()) {
    if (fits((*tensor)->dtype, dtype))
      return operand;
    return pack(
        convertDtype(e, {getNumbers(e, **tensor), (*tensor)->dtype}, dtype));
  }
  if (const auto *size = operand.getIf<Size>()) {
    if (!isIntegral(dtype) || dtype == Dtype::Int64)
      return operand;
    return pack(convertDtype(e, {e.number(*size), Dtype::Int64}, dtype));
  }

  auto makeConstant = [&](const NDArray &values) {
    return Constant{values.narrow(Float64Type::get(e.getContext())), dtype};
  };
  if (const auto *constant = operand.getIf<Constant>()) {
    const TypedArray &values = constant->values;
    if (!isIntegral(dtype))
      return isWide(constant->dtype) && values.getMagnitude() > 0x1p24
                 ? Constant{values.convert(Float32Type::get(e.getContext())),
                            dtype}
                 : operand;
    if (fits(constant->dtype, dtype) && !constant->isNumber)
      return operand;
    return makeConstant(NDArray::widen(values).map([&](double value) {
      return convertNumber(value, isIntegral(constant->dtype), dtype);
    }));
  }
  if (const auto *integer = operand.getIf<int64_t>();
      integer && isIntegral(dtype))
    return makeConstant(
        NDArray({}, static_cast<double>(wrapInteger(*integer, dtype))));
  if (const auto *real = operand.getIf<double>(); real && isIntegral(dtype))
    return makeConstant(
        NDArray({}, convertNumber(*real, /*isInteger=*/false, dtype)));
  return operand;
}

Value aten::wrapAround(Emitter &e, Value value, Dtype dtype) {
  std::optional<Interval> range = getRange(dtype);
  if (!range)
    return value;
  if (dtype == Dtype::Bool)
    return e.compare(Relation::NotEqual, value, e.scalar(0));
  e.markExact();
  if (dtype == Dtype::Int64)
    return value;
  auto period = static_cast<double>(range->getCount());
  auto low = static_cast<double>(range->low);
  Value turns = e.round(Rounding::Floor,
                        e.div(e.add(value, e.scalar(-low)), e.scalar(period)));
  Value wrapped = e.add(value, e.mul(turns, e.scalar(-period)));
  e.markExact();
  return e.clamp(wrapped, low, static_cast<double>(range->high));
}

Typed aten::convertDtype(Emitter &e, Typed input, Dtype dtype) {
  if (!input.value)
    return {};
  // A constant stays one, and so can lie on any grid.
  std::optional<NDArray> known = getConstantElements(input.value);
  if (known && isIntegral(dtype))
    return {e.integers(known->map([&](double value) {
              return convertNumber(value, isIntegral(input.dtype), dtype);
            })),
            dtype};
  if (dtype == input.dtype)
    return input;
  if (dtype != Dtype::Float32 && !isIntegral(dtype))
    return {e.decline("a tensor can only be converted to float32, bool or an "
                      "integer dtype, and not to " +
                      getName(dtype))};
  if (known || fits(input.dtype, dtype))
    return {input.value, dtype};
  MLIRContext *context = e.getContext();
  if (dtype == Dtype::Float32)
    return {e.cast(input.value, Float32Type::get(context)), dtype};
  if (isIntegral(input.dtype) || dtype == Dtype::Bool)
    return {wrapAround(e, input.value, dtype), dtype};
  // This cast is checked, and the side of a branch that is not taken may hold
  // any value.
  if (dtype == Dtype::Int64)
    for (Value isTaken : e.conditions)
      input.value = e.select(isTaken, input.value, e.scalar(0));
  Value whole = e.cast(
      input.value, IntegerType::get(context, dtype == Dtype::Int64 ? 64 : 32));
  return {isWide(dtype) ? whole : wrapAround(e, whole, dtype), dtype};
}
