//===- Size.h - Static and symbolic sizes -----------------------*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_SIZE_H
#define QTENSOR_SUPPORT_SIZE_H

#include "qtensor/Support/Limits.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

namespace mlir::qtensor {

using qtlimits::kMaxElements;
using qtlimits::kMaxRank;

class Size;

/// A size that is chosen at run time, from 0 to a bound. Within a function, one
/// name is one size. It is made of builtin attributes, and needs no dialect.
class Symbol {
public:
  Symbol(std::nullptr_t = nullptr) {}

  /// Returns null after reporting a bound that is out of range.
  static Symbol getChecked(function_ref<InFlightDiagnostic()> emitError,
                           StringAttr name, int64_t bound);
  /// Returns the sum of `terms` over `divisor`, rounded down. They must be in
  /// the form that `Size::getFloor` gives them. The name is that formula.
  static Symbol getDerived(MutableArrayRef<Size> terms, int64_t divisor);

  StringAttr getName() const { return cast<StringAttr>(fields[0]); }
  int64_t getBound() const { return getNumbers()[0]; }
  bool isDerived() const { return getNumbers().size() > 2; }
  SmallVector<Size, 4> getTerms() const;
  int64_t getDivisor() const { return getNumbers()[1]; }

  explicit operator bool() const { return static_cast<bool>(fields); }
  bool operator==(const Symbol &) const = default;

private:
  friend class Size;
  friend struct llvm::DenseMapInfo<Symbol>;

  explicit Symbol(ArrayAttr fields) : fields(fields) {}
  ArrayRef<int64_t> getNumbers() const {
    return cast<DenseI64ArrayAttr>(fields[1]);
  }

  /// The name, then an array of the bound, the divisor and each term's factor,
  /// and then each term's symbols.
  ArrayAttr fields;
};

/// A number times any run-time symbols, such as `49 * ?batch(64)`. The form is
/// closed under the products and exact quotients that reshapes and strides
/// need. Sums and rounded quotients, which windows and slices need, are symbols
/// that are derived from others. No size falls as a symbol rises.
///
/// A number that overflows becomes `kOverflow` or its negative, and stays so in
/// all further arithmetic. So it is sound to check a limit after the fact.
class Size {
public:
  static constexpr int64_t kOverflow = INT64_MAX;

  Size(int64_t value = 1) : factor(std::max(value, -kOverflow)) {}
  explicit Size(Symbol symbol);

  bool isStatic() const { return !symbols; }
  int64_t getStatic() const {
    assert(isStatic() && "the size is symbolic");
    return factor;
  }
  /// Returns the value, or `ShapedType::kDynamic` if it is symbolic.
  int64_t getStaticOrDynamic() const;

  int64_t getFactor() const { return factor; }
  Size withFactor(int64_t other) const;
  SmallVector<Symbol, 2> getSymbols() const;
  /// Returns those that the caller chooses, and that derived ones come from.
  SmallVector<Symbol, 2> getBaseSymbols() const;
  /// Returns the symbol that this size is, if it is no more than that.
  Symbol asSymbol() const;

  /// `getValue` is asked for base symbols only.
  int64_t evaluate(function_ref<int64_t(Symbol)> getValue) const;
  int64_t getUpperBound() const;

  Size operator*(Size rhs) const;
  /// Returns the quotient, if it is whole for all values of the symbols.
  std::optional<Size> divide(Size divisor) const;
  /// Returns the greatest size that divides both.
  static Size gcd(Size lhs, Size rhs);

  /// Returns the sum of `terms` over a positive `divisor`, rounded down, unless
  /// that could fall as a symbol rises. Most equal results compare equal.
  static std::optional<Size> getFloor(ArrayRef<Size> terms,
                                      int64_t divisor = 1);
  /// Only a static operand may be negative.
  Size operator+(Size rhs) const { return *getFloor({*this, rhs}); }
  Size operator-(int64_t rhs) const { return *this + Size(rhs) * -1; }
  std::optional<Size> minus(Size rhs) const {
    return getFloor({*this, rhs * -1});
  }
  Size floorDiv(int64_t divisor) const { return *getFloor(*this, divisor); }
  Size ceilDiv(int64_t divisor) const {
    return *getFloor({*this, divisor - 1}, divisor);
  }
  /// Returns a size that is negative unless `part` fits into this one.
  std::optional<Size> getRoomBeyond(Size part) const {
    return minus(isStatic() ? part.getUpperBound() : part);
  }

  std::string str() const;

  bool operator==(const Size &) const = default;
  friend llvm::hash_code hash_value(Size size) {
    return llvm::hash_combine(size.factor, size.symbols);
  }

private:
  friend class Symbol;

  Size(int64_t factor, ArrayRef<Symbol> symbols);

  int64_t factor;
  /// Sorted by name, or null if there are none.
  ArrayAttr symbols;
};

/// One axis of a tensor. The name may be null.
struct Axis {
  Size size;
  StringAttr name = {};

  bool operator==(const Axis &) const = default;
  friend llvm::hash_code hash_value(Axis axis) {
    return llvm::hash_combine(axis.size, axis.name);
  }
};

/// Adds `term` to a sum of sizes, no two of which have the same symbols.
void addToSum(SmallVectorImpl<Size> &sum, Size term);

Size getProduct(ArrayRef<Size> sizes);
SmallVector<Size> getRowMajorStrides(ArrayRef<Size> sizes);
SmallVector<Axis> getUnnamedAxes(ArrayRef<int64_t> shape);
SmallVector<Axis> getUnnamedAxes(ArrayRef<Size> sizes);

/// Checks the names of `axes`, and holds them to the limits of a tensor.
LogicalResult verifyAxes(function_ref<InFlightDiagnostic()> emitError,
                         ArrayRef<Axis> axes);

/// Returns the position of the axis called `name`. A null name finds none.
std::optional<int64_t> findAxis(ArrayRef<Axis> axes, StringAttr name);
/// Gives `axes[index]` the name `name`, unless it has one or that one is taken.
void offerName(MutableArrayRef<Axis> axes, size_t index, StringAttr name);

/// Writes axes with builtin attributes alone, for IR that must be readable
/// without our dialects, and reads one back.
ArrayAttr encodeAxes(MLIRContext *context, ArrayRef<Axis> axes);
std::optional<Axis> decodeAxis(Attribute attr);

std::string formatAxes(ArrayRef<Axis> axes);
raw_ostream &operator<<(raw_ostream &os, Size size);
Diagnostic &operator<<(Diagnostic &diag, Size size);
Diagnostic &operator<<(Diagnostic &diag, ArrayRef<Axis> axes);

ParseResult parseSize(AsmParser &parser, Size &size);
void printSize(AsmPrinter &printer, Size size);

/// The syntax is `[name: size, size, ...]`.
ParseResult parseAxes(AsmParser &parser, SmallVectorImpl<Axis> &axes);
void printAxes(AsmPrinter &printer, ArrayRef<Axis> axes);

} // namespace mlir::qtensor

template <>
struct llvm::DenseMapInfo<mlir::qtensor::Symbol> {
  using Symbol = mlir::qtensor::Symbol;
  using Fields = DenseMapInfo<mlir::ArrayAttr>;

  static Symbol getEmptyKey() { return Symbol(Fields::getEmptyKey()); }
  static Symbol getTombstoneKey() { return Symbol(Fields::getTombstoneKey()); }
  static unsigned getHashValue(Symbol symbol) {
    return Fields::getHashValue(symbol.fields);
  }
  static bool isEqual(Symbol lhs, Symbol rhs) { return lhs == rhs; }
};

#endif // QTENSOR_SUPPORT_SIZE_H
