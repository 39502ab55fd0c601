//===- Size.h - Static and symbolic sizes -----------------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_SIZE_H
#define QTENSOR_DIALECT_QTENSOR_IR_SIZE_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

namespace mlir::qtensor {

class SymbolAttr;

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
  explicit Size(SymbolAttr symbol);

  bool isStatic() const { return !symbols; }
  int64_t getStatic() const {
    assert(isStatic() && "the size is symbolic");
    return factor;
  }
  /// Returns the value, or `ShapedType::kDynamic` if it is symbolic.
  int64_t getStaticOrDynamic() const;

  int64_t getFactor() const { return factor; }
  Size withFactor(int64_t other) const;
  SmallVector<SymbolAttr, 2> getSymbols() const;
  /// Returns those that the caller chooses, and that derived ones come from.
  SmallVector<SymbolAttr, 2> getBaseSymbols() const;
  /// Returns the symbol that this size is, if it is no more than that.
  SymbolAttr asSymbol() const;

  /// `getValue` is asked for base symbols only.
  int64_t evaluate(function_ref<int64_t(SymbolAttr)> getValue) const;
  int64_t getUpperBound() const;

  Size operator*(Size rhs) const;
  /// Returns the quotient, if it is whole for all values of the symbols.
  std::optional<Size> divide(Size divisor) const;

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
  Size(int64_t factor, ArrayRef<SymbolAttr> symbols);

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

/// Returns the position of the axis called `name`. A null name finds none.
std::optional<int64_t> findAxis(ArrayRef<Axis> axes, StringAttr name);
/// Gives `axes[index]` the name `name`, unless it has one or that one is taken.
void offerName(MutableArrayRef<Axis> axes, size_t index, StringAttr name);

/// Writes axes with builtin attributes alone, for IR that must be readable
/// without this dialect, and reads one back.
ArrayAttr encodeAxes(MLIRContext *context, ArrayRef<Axis> axes);
std::optional<Axis> decodeAxis(Attribute attr);

std::string formatAxes(ArrayRef<Axis> axes);
raw_ostream &operator<<(raw_ostream &os, Size size);
Diagnostic &operator<<(Diagnostic &diag, Size size);
Diagnostic &operator<<(Diagnostic &diag, ArrayRef<Axis> axes);

ParseResult parseSize(AsmParser &parser, Size &size);
void printSize(AsmPrinter &printer, Size size);

/// Converts to and from an attribute, which is an integer if the size is
/// static.
Attribute getSizeAttr(MLIRContext *context, Size size);
Size getSizeOf(Attribute attr);
ParseResult parseExtent(AsmParser &parser, Attribute &attr);
void printExtent(AsmPrinter &printer, Operation *op, Attribute attr);
/// The syntax is `[name: size, size, ...]`.
ParseResult parseAxes(AsmParser &parser, SmallVectorImpl<Axis> &axes);
void printAxes(AsmPrinter &printer, ArrayRef<Axis> axes);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_SIZE_H
