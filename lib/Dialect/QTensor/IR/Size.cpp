//===- Size.cpp - Static and symbolic sizes -------------------------------===//

#include "qtensor/Dialect/QTensor/IR/Size.h"

#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

static int64_t multiplySaturating(int64_t lhs, int64_t rhs) {
  return llvm::checkedMul(lhs, rhs).value_or(INT64_MAX);
}

Size::Size(SymbolAttr symbol) : Size(1, symbol) {}

Size::Size(int64_t factor, ArrayRef<SymbolAttr> unsorted) : factor(factor) {
  if (factor == 0 || unsorted.empty())
    return;
  SmallVector<Attribute> sorted(unsorted);
  llvm::sort(sorted, [](Attribute lhs, Attribute rhs) {
    return cast<SymbolAttr>(lhs).getName().getValue() <
           cast<SymbolAttr>(rhs).getName().getValue();
  });
  symbols = ArrayAttr::get(sorted.front().getContext(), sorted);
}

int64_t Size::getStaticOrDynamic() const {
  return isStatic() ? factor : ShapedType::kDynamic;
}

SmallVector<SymbolAttr, 2> Size::getSymbols() const {
  if (isStatic())
    return {};
  return llvm::to_vector<2>(symbols.getAsRange<SymbolAttr>());
}

SymbolAttr Size::asSymbol() const {
  if (isStatic() || factor != 1 || symbols.size() != 1)
    return {};
  return cast<SymbolAttr>(symbols[0]);
}

int64_t Size::evaluate(function_ref<int64_t(SymbolAttr)> getValue) const {
  int64_t value = factor;
  for (SymbolAttr symbol : getSymbols())
    value = multiplySaturating(value, getValue(symbol));
  return value;
}

int64_t Size::getUpperBound() const {
  return evaluate([](SymbolAttr symbol) { return symbol.getBound(); });
}

Size Size::operator*(Size rhs) const {
  SmallVector<SymbolAttr> all = getSymbols();
  llvm::append_range(all, rhs.getSymbols());
  return {multiplySaturating(factor, rhs.factor), all};
}

std::optional<Size> Size::divide(Size divisor) const {
  if (divisor.factor == 0 || factor % divisor.factor != 0)
    return std::nullopt;
  SmallVector<SymbolAttr> remaining = getSymbols();
  for (SymbolAttr symbol : divisor.getSymbols()) {
    auto *found = llvm::find(remaining, symbol);
    if (found == remaining.end())
      return std::nullopt;
    remaining.erase(found);
  }
  return Size(factor / divisor.factor, remaining);
}

void qtensor::addToSum(SmallVectorImpl<Size> &sum, Size term) {
  if (term == 0)
    return;
  auto *like = llvm::find_if(
      sum, [&](Size other) { return other.getSymbols() == term.getSymbols(); });
  if (like == sum.end())
    return sum.push_back(term);
  *like =
      *term.divide(term.getFactor()) * (like->getFactor() + term.getFactor());
}

Size qtensor::getProduct(ArrayRef<Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1),
                         std::multiplies<>());
}

SmallVector<Size> qtensor::getRowMajorStrides(ArrayRef<Size> sizes) {
  SmallVector<Size> strides;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    strides.push_back(getProduct(sizes.drop_front(axis + 1)));
  return strides;
}

SmallVector<Axis> qtensor::getUnnamedAxes(ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(shape, [](int64_t size) { return Axis{size}; });
}

//===----------------------------------------------------------------------===//
// Builtin attributes
//===----------------------------------------------------------------------===//

SmallVector<Axis> qtensor::getUnnamedAxes(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [](Size size) { return Axis{size}; });
}

std::optional<int64_t> qtensor::findAxis(ArrayRef<Axis> axes, StringAttr name) {
  const Axis *found = std::ranges::find(axes, name, &Axis::name);
  return name && found != axes.end() ? std::optional(found - axes.begin())
                                     : std::nullopt;
}

void qtensor::offerName(MutableArrayRef<Axis> axes, size_t index,
                        StringAttr name) {
  if (!axes[index].name && !findAxis(axes, name))
    axes[index].name = name;
}

DictionaryAttr qtensor::encodeAxis(MLIRContext *context, Axis axis) {
  Builder builder(context);
  NamedAttrList fields;
  if (axis.name)
    fields.append("name", axis.name);
  fields.append("size", builder.getI64IntegerAttr(axis.size.getFactor()));
  SmallVector<Attribute> symbols;
  for (SymbolAttr symbol : axis.size.getSymbols())
    symbols.push_back(builder.getArrayAttr(
        {symbol.getName(), builder.getI64IntegerAttr(symbol.getBound())}));
  if (!symbols.empty())
    fields.append("times", builder.getArrayAttr(symbols));
  return fields.getDictionary(context);
}

static SymbolAttr decodeSymbol(Attribute attr) {
  auto pair = dyn_cast<ArrayAttr>(attr);
  if (!pair || pair.size() != 2)
    return {};
  auto name = dyn_cast<StringAttr>(pair[0]);
  auto bound = dyn_cast<IntegerAttr>(pair[1]);
  if (!name || !bound)
    return {};
  MLIRContext *context = attr.getContext();
  return SymbolAttr::getChecked(
      [&] { return emitError(UnknownLoc::get(context)); }, context, name,
      bound.getValue().getSExtValue());
}

std::optional<Axis> qtensor::decodeAxis(Attribute attr) {
  auto fields = dyn_cast<DictionaryAttr>(attr);
  auto factor = fields ? fields.getAs<IntegerAttr>("size") : nullptr;
  if (!factor)
    return std::nullopt;
  Axis axis{factor.getValue().getSExtValue(), fields.getAs<StringAttr>("name")};
  if (auto symbols = fields.getAs<ArrayAttr>("times")) {
    for (Attribute encoded : symbols) {
      SymbolAttr symbol = decodeSymbol(encoded);
      if (!symbol)
        return std::nullopt;
      axis.size = axis.size * Size(symbol);
    }
  }
  return axis;
}

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

static void printName(raw_ostream &os, StringRef name) {
  auto isWordChar = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (!name.empty() && !llvm::isDigit(name.front()) &&
      llvm::all_of(name, isWordChar)) {
    os << name;
    return;
  }
  os << '"';
  llvm::printEscapedString(name, os);
  os << '"';
}

std::string qtensor::formatAxes(ArrayRef<Axis> axes) {
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::interleaveComma(axes, os, [&](Axis axis) {
    if (axis.name) {
      printName(os, axis.name);
      os << ": ";
    }
    os << axis.size;
  });
  return "[" + text + "]";
}

raw_ostream &qtensor::operator<<(raw_ostream &os, Size size) {
  llvm::ListSeparator times(" * ");
  if (size.isStatic() || size.getFactor() != 1)
    os << times << size.getFactor();
  for (SymbolAttr symbol : size.getSymbols()) {
    os << times << '?';
    printName(os, symbol.getName());
    os << '(' << symbol.getBound() << ')';
  }
  return os;
}

Diagnostic &qtensor::operator<<(Diagnostic &diag, Size size) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << size;
  return diag << text;
}

Diagnostic &qtensor::operator<<(Diagnostic &diag, ArrayRef<Axis> axes) {
  return diag << formatAxes(axes);
}

void qtensor::printSize(AsmPrinter &printer, Size size) {
  printer.getStream() << size;
}

void qtensor::printAxes(AsmPrinter &printer, ArrayRef<Axis> axes) {
  printer << formatAxes(axes);
}

ParseResult qtensor::parseSize(AsmParser &parser, Size &size) {
  size = 1;
  do {
    SMLoc loc = parser.getCurrentLocation();
    int64_t number = 0;
    if (failed(parser.parseOptionalQuestion())) {
      if (parser.parseInteger(number))
        return failure();
      if (number < 0)
        return parser.emitError(loc, "a size cannot be negative");
      size = size * number;
      continue;
    }
    std::string name;
    if (parser.parseKeywordOrString(&name) || parser.parseLParen() ||
        parser.parseInteger(number) || parser.parseRParen())
      return failure();
    auto symbol = parser.getChecked<SymbolAttr>(
        loc, parser.getContext(), parser.getBuilder().getStringAttr(name),
        number);
    if (!symbol)
      return failure();
    size = size * Size(symbol);
  } while (succeeded(parser.parseOptionalStar()));
  return success();
}

ParseResult qtensor::parseAxes(AsmParser &parser, SmallVectorImpl<Axis> &axes) {
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::Square, [&]() -> ParseResult {
        Axis &axis = axes.emplace_back();
        std::string name;
        if (succeeded(parser.parseOptionalKeywordOrString(&name))) {
          axis.name = parser.getBuilder().getStringAttr(name);
          if (parser.parseColon())
            return failure();
        }
        return parseSize(parser, axis.size);
      });
}
