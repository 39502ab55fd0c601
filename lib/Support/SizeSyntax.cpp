//===- SizeSyntax.cpp - Print and parse sizes and axes --------------------===//

#include "qtensor/Support/Size.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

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
  for (Symbol symbol : size.getSymbols()) {
    os << times << '?';
    if (symbol.isDerived()) {
      os << symbol.getName().getValue();
      continue;
    }
    printName(os, symbol.getName());
    os << '(' << symbol.getBound() << ')';
  }
  return os;
}

std::string Size::str() const {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << *this;
  return text;
}

Diagnostic &qtensor::operator<<(Diagnostic &diag, Size size) {
  return diag << size.str();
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

static ParseResult parseProduct(AsmParser &parser, Size &size, int depth);

/// Checks the formulas in `size`. Its own factor is for its type to refuse.
static bool hasSmallNumbers(Size size) {
  auto isSmall = [](Size term) {
    return std::abs(term.getFactor()) <= kMaxElements && hasSmallNumbers(term);
  };
  return llvm::all_of(size.getSymbols(), [&](Symbol symbol) {
    return isSmall(symbol.getDivisor()) &&
           llvm::all_of(symbol.getTerms(), isSmall);
  });
}

/// Parses the formula of a derived symbol, after its first parenthesis.
static ParseResult parseDerived(AsmParser &parser, Size &size, int depth) {
  constexpr int kMaxDepth = 400;
  SMLoc loc = parser.getCurrentLocation();
  if (depth > kMaxDepth)
    return parser.emitError(loc, "a size is nested too deeply");
  bool isQuotient = succeeded(parser.parseOptionalLParen());
  SmallVector<Size> terms;
  for (int64_t sign = 1; sign != 0;) {
    if (parseProduct(parser, size, depth + 1))
      return failure();
    terms.push_back(size * sign);
    sign = succeeded(parser.parseOptionalPlus())
               ? 1
               : -int64_t{succeeded(parser.parseOptionalMinus())};
  }
  int64_t divisor = 1;
  if (parser.parseRParen() ||
      (isQuotient && (parser.parseKeyword("floordiv") ||
                      parser.parseInteger(divisor) || parser.parseRParen())))
    return failure();
  // Simplifying can make numbers larger, and its result is what gets printed.
  std::optional<Size> result =
      divisor > 0 ? Size::getFloor(terms, divisor) : std::nullopt;
  if (!result || !hasSmallNumbers(*result))
    return parser.emitError(loc, "a size must not fall as a symbol rises, and "
                                 "needs numbers within the limit of a tensor");
  size = *result;
  return success();
}

ParseResult qtensor::parseSize(AsmParser &parser, Size &size) {
  return parseProduct(parser, size, /*depth=*/0);
}

static ParseResult parseProduct(AsmParser &parser, Size &size, int depth) {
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
    if (succeeded(parser.parseOptionalLParen())) {
      Size derived;
      if (parseDerived(parser, derived, depth))
        return failure();
      size = size * derived;
      continue;
    }
    std::string name;
    if (parser.parseOptionalKeywordOrString(&name) ||
        parser.parseOptionalLParen())
      return parser.emitError(loc, "a dynamic size needs a name and a bound, "
                                   "as in ?batch(64)");
    if (parser.parseInteger(number) || parser.parseRParen())
      return failure();
    Symbol symbol =
        Symbol::getChecked([&] { return parser.emitError(loc); },
                           parser.getBuilder().getStringAttr(name), number);
    if (!symbol)
      return failure();
    size = size * Size(symbol);
  } while (succeeded(parser.parseOptionalStar()));
  return success();
}

ParseResult qtensor::parseAxes(AsmParser &parser, SmallVectorImpl<Axis> &axes) {
  if (parser.parseOptionalLSquare())
    return parser.emitError(parser.getCurrentLocation(),
                            "a shape is a list in brackets, so 4x8xf32 is "
                            "written [4, 8], f32");
  auto parseAxis = [&]() -> ParseResult {
    Axis &axis = axes.emplace_back();
    SMLoc loc = parser.getCurrentLocation();
    std::string name;
    if (succeeded(parser.parseOptionalKeywordOrString(&name))) {
      axis.name = parser.getBuilder().getStringAttr(name);
      if (parser.parseOptionalColon())
        return parser.emitError(loc, "a named axis needs a size, as in "
                                     "batch: 8 or batch: ?batch(64)");
    }
    return parseSize(parser, axis.size);
  };
  if (succeeded(parser.parseOptionalRSquare()))
    return success();
  return failure(parser.parseCommaSeparatedList(parseAxis) ||
                 parser.parseRSquare());
}
