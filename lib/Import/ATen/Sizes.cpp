//===- Sizes.cpp - Converters of arithmetic on sizes ----------------------===//
//
// A result stays a size, which can shape a tensor, wherever it is one.
// Otherwise it is a number that is computed at run time.
//
//===----------------------------------------------------------------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace mlir::qtensor::aten {
namespace {
/// A parameter that takes a size, but no float, whose dtype a result would
/// take.
struct Whole : Size {};

bool unpack(Emitter &e, const Argument &argument, Whole &whole) {
  const auto *constant = argument.getIf<Constant>();
  return !argument.getIf<double>() &&
         (!constant ||
          (getRange(constant->dtype) && constant->values.getRank() == 0)) &&
         aten::unpack(e, argument, static_cast<Size &>(whole));
}
} // namespace
} // namespace mlir::qtensor::aten

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

static Argument sizeOfAxis(Emitter &e, Value input, int64_t dim) {
  std::optional<int64_t> axis = e.wrapAxis(dim, getTensorType(input).getRank());
  return axis ? pack(getTensorType(input).getSize(*axis)) : Poison();
}

static Argument allSizes(Emitter &, Value input) {
  Sequence list;
  for (Size size : getTensorType(input).getSizes())
    list.elements.push_back(pack(size));
  return list;
}

static Argument length(Emitter &e, Value input) {
  return sizeOfAxis(e, input, 0);
}

static Size numAxes(Emitter &, Value input) {
  return getTensorType(input).getRank();
}

static Size numElements(Emitter &, Value input) {
  return getTensorType(input).getNumElements();
}

static Size sameSize(Emitter &, Size size) { return size; }

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Returns the sum of `terms` over `divisor`, as a size if it is one.
static Argument floorOf(Emitter &e, ArrayRef<Size> terms, Size divisor) {
  auto isSmall = [](Size size) {
    return -kMaxElements <= size.getFactor() &&
           size.getFactor() <= kMaxElements;
  };
  if (llvm::all_of(terms, isSmall) && isSmall(divisor) && divisor.isStatic() &&
      divisor.getStatic() > 0)
    if (std::optional<Size> size = Size::getFloor(terms, divisor.getStatic()))
      return pack(*size);
  Value sum = e.number(terms.front());
  for (Size term : terms.drop_front())
    sum = e.add(sum, e.number(term));
  if (divisor != 1)
    sum = emitQuotient(e, sum, e.number(divisor), Rounding::Floor);
  e.markExact();
  return pack(Typed{sum, Dtype::Int64});
}

template <int64_t Sign>
static Argument addSizes(Emitter &e, Whole lhs, Whole rhs,
                         std::optional<int64_t> alpha) {
  return floorOf(e, {lhs, rhs * Sign * alpha.value_or(1)}, 1);
}

static Size multiplySizes(Emitter &, Whole lhs, Whole rhs) { return lhs * rhs; }

static Argument divideSizes(Emitter &e, Whole lhs, Whole rhs) {
  std::optional<Size> quotient = lhs.divide(rhs);
  return quotient ? pack(*quotient) : floorOf(e, lhs, rhs);
}

/// Returns whether `size` is at least 0, if that is so for all run-time sizes
/// or none.
static std::optional<bool> isNeverNegative(Size size) {
  if (size.isStatic())
    return size.getStatic() >= 0;
  if (size.getFactor() < 0)
    return std::nullopt;
  // A product of two differences can fall as a symbol rises.
  auto isMonotone = [](Symbol symbol) {
    return llvm::all_of(symbol.getTerms(), [](Size term) {
      return term.isStatic() || isNeverNegative(term) == true;
    });
  };
  auto startsFromZero = [&](Symbol symbol) {
    return isMonotone(symbol) &&
           Size(symbol).evaluate([](Symbol) { return 0; }) >= 0;
  };
  SmallVector<Symbol, 2> symbols = size.getSymbols();
  if (llvm::all_of(symbols, startsFromZero))
    return true;
  if (symbols.size() == 1 && symbols.front().getBound() < 0 &&
      isMonotone(symbols.front()))
    return false;
  return std::nullopt;
}

static Argument divideSizesWithMode(Emitter &e, Whole lhs, Whole rhs,
                                    StringRef mode) {
  if (mode == "floor" || lhs.divide(rhs) ||
      (isNeverNegative(lhs) == true && isNeverNegative(rhs) == true))
    return divideSizes(e, lhs, rhs);
  Value quotient =
      emitQuotient(e, e.number(lhs), e.number(rhs), Rounding::Trunc);
  e.markExact();
  return pack(Typed{quotient, Dtype::Int64});
}

/// Returns whether `lhs >= rhs`, if the bounds of their symbols decide that.
static std::optional<bool> isAtLeast(Size lhs, Size rhs) {
  if (std::optional<Size> excess = lhs.minus(rhs))
    return isNeverNegative(*excess);
  std::optional<Size> lack = Size::getFloor({rhs, lhs * -1, -1});
  std::optional<bool> isLess = lack ? isNeverNegative(*lack) : std::nullopt;
  return isLess ? std::optional(!*isLess) : std::nullopt;
}

/// A comparison that holds for all sizes, or for none, lets a reader skip a
/// branch.
template <Relation R, bool IsSwapped = false>
static Argument compareSizes(Emitter &e, Whole lhs, Whole rhs) {
  if (IsSwapped)
    std::swap(lhs, rhs);
  std::optional<bool> above = isAtLeast(lhs, rhs), below = isAtLeast(rhs, lhs);
  if (R == Relation::GreaterOrEqual && above)
    return *above;
  if (R == Relation::Greater && below)
    return !*below;
  if ((R == Relation::Equal || R == Relation::NotEqual) &&
      (lhs == rhs || above == false || below == false))
    return (lhs == rhs) == (R == Relation::Equal);
  return pack(Typed{e.compare(R, e.number(lhs), e.number(rhs)), Dtype::Bool});
}

//===----------------------------------------------------------------------===//
// Ranges
//===----------------------------------------------------------------------===//

static Typed arange(Emitter &e, Size start, Size end, int64_t step,
                    std::optional<Dtype> dtype) {
  int64_t sign = step < 0 ? -1 : 1;
  std::optional<Size> count =
      step == 0 || std::abs(step) > kMaxElements
          ? std::nullopt
          : Size::getFloor({end * sign, start * -sign, step * sign - 1},
                           step * sign);
  if (!count)
    return {e.fail(
        "a range needs a step, and must not shrink as a run-time size grows")};
  Real numbers = Real{&e, e.iota(1, 0, *count)} * static_cast<double>(step);
  if (start != 0)
    numbers = numbers + numbers.with(e.number(start));
  if (isIntegral(dtype.value_or(Dtype::Int64)))
    e.markExact();
  return convertDtype(e, {numbers.value, Dtype::Int64},
                      dtype.value_or(Dtype::Int64));
}

/// Only the number of arguments tells the overloads apart.
static std::optional<Argument> anyRange(Emitter &e,
                                        ArrayRef<Argument> arguments) {
  constexpr size_t kNumOptions = 4;
  if (arguments.size() <= kNumOptions)
    return std::nullopt;
  std::vector<Argument> own = arguments.drop_back(kNumOptions);
  bool hasReals = llvm::any_of(own, std::mem_fn(&Argument::getIf<double>));
  if (own.size() == 1)
    own.insert(own.begin(), int64_t{0});
  own.resize(3, int64_t{1});
  own.push_back(arguments.take_back(kNumOptions).front());
  Size start, end;
  int64_t step = 0;
  std::optional<Dtype> dtype;
  if (!unpackAll(e, own, start, end, step, dtype))
    return std::nullopt;
  return pack(arange(e, start, end, step,
                     hasReals ? dtype.value_or(Dtype::Float32) : dtype));
}

void aten::addSizeConverters(ConverterTable &table) {
  table.startGroup("Sizes");
  table.add({"aten::size"}, sizeOfAxis);
  table.add({"aten::size", "prim::shape"}, allSizes);
  table.add({"aten::len"}, length);
  table.add({"aten::dim"}, numAxes);
  table.add({"aten::numel"}, numElements);
  table.add({"prim::NumToTensor", "aten::Int", "aten::IntImplicit",
             "aten::ScalarImplicit"},
            sameSize);
  table.add({"aten::mul"}, multiplySizes);
  table.add({"aten::floor_divide", "aten::floordiv"}, divideSizes);
  table.add({"aten::div"}, divideSizesWithMode);
  table.add({"aten::add"}, addSizes<1>);
  table.add({"aten::sub"}, addSizes<-1>);
  table.add({"aten::eq"}, compareSizes<Relation::Equal>);
  table.add({"aten::ne"}, compareSizes<Relation::NotEqual>);
  table.add({"aten::gt"}, compareSizes<Relation::Greater>);
  table.add({"aten::ge"}, compareSizes<Relation::GreaterOrEqual>);
  table.add({"aten::lt"}, compareSizes<Relation::Greater, true>);
  table.add({"aten::le"}, compareSizes<Relation::GreaterOrEqual, true>);
  table.add({"aten::arange"}, {ResultKind::Independent, anyRange});
}
