//===- Logic.cpp - Converters of comparisons, choices and casts -----------===//
//
// A boolean is 0 or 1, with eps 1.
//
//===----------------------------------------------------------------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

//===----------------------------------------------------------------------===//
// Comparisons and choices
//===----------------------------------------------------------------------===//

template <Relation R, bool IsSwapped = false>
static Typed compare(Emitter &e, Value lhs, Value rhs) {
  return {IsSwapped ? e.compare(R, rhs, lhs) : e.compare(R, lhs, rhs),
          Dtype::Bool};
}

static Typed isNaN(Emitter &e, Value input) {
  return compare<Relation::NotEqual>(e, input, input);
}

static Typed isInfinite(Real x) {
  return {(x.abs() == INFINITY).value, Dtype::Bool};
}

static Typed isFinite(Real x) {
  return {(x.abs() < INFINITY).value, Dtype::Bool};
}

static Typed isClose(Emitter &e, Typed lhs, Typed rhs,
                     std::optional<double> relative,
                     std::optional<double> absolute,
                     std::optional<bool> equalNaN) {
  if (lhs.dtype != Dtype::Float32 || rhs.dtype != Dtype::Float32)
    return {e.decline("isclose is supported on floats only; compare with ==")};
  Real x{&e, lhs.value}, y{&e, rhs.value};
  Real gap = (x - y).abs();
  Real allowed = y.abs() * relative.value_or(1e-5) + absolute.value_or(1e-8);
  Real flags = (x == y).max((gap < INFINITY).min((gap > allowed) == 0));
  if (equalNaN == true)
    flags = flags.max(x.isNaN().min(y.isNaN()));
  return {flags.value, Dtype::Bool};
}

static Value toFlags(Emitter &e, Typed input) {
  return convertDtype(e, input, Dtype::Bool).value;
}

static Typed logicalNot(Emitter &e, Value input) {
  return compare<Relation::Equal>(e, input, e.scalar(0));
}

static Typed logicalAnd(Emitter &e, Typed lhs, Typed rhs) {
  Value left = toFlags(e, lhs), right = toFlags(e, rhs);
  return {e.minimum(left, right), Dtype::Bool};
}

static Typed logicalOr(Emitter &e, Typed lhs, Typed rhs) {
  Value left = toFlags(e, lhs), right = toFlags(e, rhs);
  return {e.maximum(left, right), Dtype::Bool};
}

static Typed logicalXor(Emitter &e, Typed lhs, Typed rhs) {
  Value left = toFlags(e, lhs), right = toFlags(e, rhs);
  return compare<Relation::NotEqual>(e, left, right);
}

static Typed failOnIntegers(Emitter &e) {
  return {e.decline("bitwise ops are supported on booleans only")};
}

template <Typed (*Logical)(Emitter &, Typed, Typed)>
static Value bitwise(Emitter &e, Typed lhs, Typed rhs) {
  auto isFlag = [](Typed operand) {
    std::optional<NDArray> constant = getConstantElements(operand.value);
    return operand.dtype == Dtype::Bool ||
           (constant && constant->getRank() == 0 &&
            llvm::is_contained({0.0, 1.0}, constant->getValues().front()));
  };
  return (isFlag(lhs) && isFlag(rhs) ? Logical(e, lhs, rhs) : failOnIntegers(e))
      .value;
}

static Typed bitwiseNot(Emitter &e, Typed input) {
  return input.dtype == Dtype::Bool ? logicalNot(e, input.value)
                                    : failOnIntegers(e);
}

static Value where(Emitter &e, Value condition, Value ifTrue, Value ifFalse) {
  return e.select(condition, ifTrue, ifFalse);
}

static Typed maskedFill(Emitter &e, Typed input, Value mask, Typed fill) {
  return {e.select(mask, convertDtype(e, fill, input.dtype).value, input.value),
          input.dtype};
}

//===----------------------------------------------------------------------===//
// Casts
//===----------------------------------------------------------------------===//

static Argument dtypeOf(Emitter &e, const Argument &input) {
  Typed tensor;
  return unpack(e, input, tensor)
             ? Argument(int64_t{llvm::to_underlying(tensor.dtype)})
             : Poison();
}

static Argument isFloatingPoint(Emitter &, Typed input) {
  return !getRange(input.dtype);
}

static Argument copyAs(Emitter &e, const Argument &input,
                       std::optional<Dtype> dtype) {
  Typed tensor;
  if (!unpack(e, input, tensor))
    return pack(e.decline("cannot convert " + input.describe()));
  return pack(convertDtype(e, tensor, dtype.value_or(tensor.dtype)));
}

static Argument toDtype(Emitter &e, const Argument &input,
                        std::optional<Dtype> dtype) {
  const auto *tensor = input.getIf<TensorRef>();
  const auto *constant = input.getIf<Constant>();
  if (!dtype || (tensor && (*tensor)->dtype == dtype) ||
      (constant && constant->dtype == dtype))
    return input;
  return copyAs(e, input, dtype);
}

static Argument toDtypeOrCopy(Emitter &e, const Argument &input, Dtype dtype,
                              bool /*nonBlocking*/, bool copies) {
  return copies ? copyAs(e, input, dtype) : toDtype(e, input, dtype);
}

static Argument toDeviceAndDtype(Emitter &e, const Argument &input,
                                 Ignored /*device*/, Dtype dtype,
                                 bool nonBlocking, bool copies) {
  return toDtypeOrCopy(e, input, dtype, nonBlocking, copies);
}

static Argument toDtypeAndLayout(Emitter &e, const Argument &input,
                                 std::optional<Dtype> dtype, Ignored /*layout*/,
                                 Ignored /*device*/, Ignored /*pinned*/,
                                 bool /*nonBlocking*/, bool copies) {
  return copies ? copyAs(e, input, dtype) : toDtype(e, input, dtype);
}

static Argument toDevice(Emitter &e, const Argument &input, Ignored /*device*/,
                         std::optional<Dtype> dtype) {
  return toDtype(e, input, dtype);
}

static Argument toChannelsLast(Emitter &e, const Argument &input,
                               std::optional<Dtype> dtype, bool /*nonBlocking*/,
                               bool /*copies*/, ChannelsLast) {
  return copyAs(e, input, dtype);
}

static Argument toLayoutChannelsLast(Emitter &e, const Argument &input,
                                     std::optional<Dtype> dtype,
                                     Ignored /*layout*/, Ignored /*device*/,
                                     Ignored /*pinned*/, bool /*nonBlocking*/,
                                     bool /*copies*/, ChannelsLast) {
  return copyAs(e, input, dtype);
}

static Argument typeAs(Emitter &e, const Argument &input,
                       const AnyTensor &other) {
  return toDtype(e, input, other.dtype);
}

static Typed item(Emitter &e, Typed input) {
  if (getTensorType(input.value).getNumElements() != 1) {
    e.emitError() << "only a tensor of one element is a number, but the shape "
                     "is "
                  << getTensorType(input.value).getAxes();
    return {};
  }
  bool isInteger = input.dtype != Dtype::Bool && getRange(input.dtype);
  return {e.reshape(input.value, {}), isInteger ? Dtype::Int64 : input.dtype};
}

template <Dtype To>
static Typed itemAs(Emitter &e, Typed input) {
  return convertDtype(e, item(e, input), To);
}

void aten::addLogicConverters(ConverterTable &table) {
  constexpr ResultKind kCompared = ResultKind::Compared;
  table.startGroup("Comparisons and choices");
  table.add({"aten::eq"}, compare<Relation::Equal>, kCompared);
  table.add({"aten::ne"}, compare<Relation::NotEqual>, kCompared);
  table.add({"aten::gt"}, compare<Relation::Greater>, kCompared);
  table.add({"aten::ge"}, compare<Relation::GreaterOrEqual>, kCompared);
  table.add({"aten::lt"}, compare<Relation::Greater, true>, kCompared);
  table.add({"aten::le"}, compare<Relation::GreaterOrEqual, true>, kCompared);
  table.add({"aten::isnan"}, isNaN);
  table.add({"aten::isinf"}, isInfinite);
  table.add({"aten::isfinite"}, isFinite);
  table.add({"aten::isclose"}, isClose);
  table.add({"aten::logical_not", "aten::__not__"}, logicalNot);
  table.add({"aten::logical_and"}, logicalAnd);
  table.add({"aten::logical_or"}, logicalOr);
  table.add({"aten::logical_xor"}, logicalXor);
  table.add({"aten::bitwise_not", "aten::__invert__"}, bitwiseNot);
  table.add({"aten::bitwise_and", "aten::__and__"}, bitwise<logicalAnd>,
            ResultKind::Promoted);
  table.add({"aten::bitwise_or", "aten::__or__"}, bitwise<logicalOr>,
            ResultKind::Promoted);
  table.add({"aten::bitwise_xor", "aten::__xor__"}, bitwise<logicalXor>,
            ResultKind::Promoted);
  table.add({"aten::where"}, where, ResultKind::Promoted);
  table.add({"aten::masked_fill"}, maskedFill);

  table.startGroup("Dtypes");
  table.add({"prim::dtype"}, dtypeOf);
  table.add({"aten::is_floating_point"}, isFloatingPoint);
  table.add({"aten::to", "aten::type_as"}, typeAs);
  table.add({"aten::to"}, toChannelsLast, ResultKind::Reordered);
  table.add({"aten::to"}, toLayoutChannelsLast, ResultKind::Reordered);
  table.add({"aten::to"}, toDtypeAndLayout);
  table.add({"aten::to"}, toDtypeOrCopy);
  table.add({"aten::to"}, toDeviceAndDtype);
  table.add({"aten::to"}, toDevice);
  table.add({"aten::_to_copy"}, copyAs);
  table.add({"aten::item", "aten::ScalarImplicit", "aten::_local_scalar_dense",
             "prim::NumToTensor"},
            item);
  table.add({"aten::Bool", "aten::is_nonzero"}, itemAs<Dtype::Bool>);
  table.add({"aten::Float", "aten::FloatImplicit"}, itemAs<Dtype::Float32>);
  table.add({"aten::Int", "aten::IntImplicit"}, itemAs<Dtype::Int64>);
}
