//===- Grid.h - The values that a tensor can hold ---------------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_GRID_H
#define QTENSOR_DIALECT_QTENSOR_IR_GRID_H

#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"

namespace mlir::qtensor {

/// A closed range of whole numbers.
struct Interval {
  /// No grid reaches beyond this, so doubles compute on its points exactly.
  static constexpr int64_t kLimit = int64_t{1} << 48;

  int64_t low = 0;
  int64_t high = 0;

  /// Returns the range that an integer type holds. Signless means signed.
  static Interval of(IntegerType type);

  /// Returns the narrowest signed type, of `minWidth` or more, that holds this.
  IntegerType getSignedType(MLIRContext *context, unsigned minWidth = 8) const;

  /// Returns the number of bits that hold this, with a sign only if needed.
  int getBitWidth() const;
  int64_t getCount() const { return high - low + 1; }
  int64_t getMagnitude() const { return std::max(-low, high); }
  bool contains(Interval other) const {
    return low <= other.low && other.high <= high;
  }
  bool isWithinLimit() const {
    return Interval{-kLimit, kLimit}.contains(*this);
  }

  Interval hull(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
  /// Returns where this range lands when clamped to `bounds`.
  Interval clampTo(Interval bounds) const {
    return {std::clamp(low, bounds.low, bounds.high),
            std::clamp(high, bounds.low, bounds.high)};
  }
  Interval shiftBy(int64_t amount) const {
    return {low + amount, high + amount};
  }
  Interval operator+(Interval other) const {
    return {low + other.low, high + other.high};
  }
  /// Saturates beyond `kLimit`.
  Interval operator*(Interval other) const;

  bool operator==(const Interval &) const = default;
};

/// What a type says about its values: nothing yet, that they lie on no known
/// grid, or that each is `eps * n` for a whole `n` in `range`.
struct Grid {
  bool isInferred = false;
  EpsAttr eps = {};
  /// The code of an element is `n + zeroPoint`.
  int64_t zeroPoint = 0;
  Interval range = {};

  static Grid none() { return {/*isInferred=*/true}; }
  /// Returns `none()` if `eps` is null or `range` is beyond the limit.
  static Grid get(EpsAttr eps, Interval range, int64_t zeroPoint = 0);

  explicit operator bool() const { return static_cast<bool>(eps); }
  Interval getCodeRange() const { return range.shiftBy(zeroPoint); }

  /// Whether eps is 1, or else a whole number, for all elements.
  bool hasUnitSteps() const { return eps && eps.getPerTensorStep() == 1; }
  bool hasWholeSteps() const;
  /// Whether f32 would merge points of the grid, or round its whole numbers.
  bool isTooWideForF32() const;

  bool operator==(const Grid &) const = default;
  friend llvm::hash_code hash_value(const Grid &grid) {
    return llvm::hash_combine(grid.isInferred, grid.eps, grid.zeroPoint,
                              grid.range.low, grid.range.high);
  }
};

/// Returns the whole number that `count`, a value over a step, is up to a few
/// f32 ulps, if there is one.
std::optional<int64_t> snapToWhole(double count);

/// Whether two steps are the same up to a few f32 ulps, and so close that no
/// `n` in `range` tells them apart.
bool stepsAgree(EpsAttr lhs, EpsAttr rhs, Interval range);

/// Returns a short description of `eps` for a diagnostic.
std::string describeEps(EpsAttr eps);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_GRID_H
