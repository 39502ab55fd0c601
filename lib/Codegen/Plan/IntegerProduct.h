//===- IntegerProduct.h - A sum of products of integers ---------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_PLAN_INTEGERPRODUCT_H
#define QTENSOR_LIB_CODEGEN_PLAN_INTEGERPRODUCT_H

#include "qtensor/Codegen/MatrixInstruction.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::qtensor {

/// A factor that is `extend(element) - zeroPoint`.
struct Factor {
  unsigned bits;
  bool isUnsigned;
  int64_t zeroPoint = 0;

  bool isUnsignedByte() const { return bits == 8 && isUnsigned; }
};

/// The body of a reduction that adds the product of its two inputs to an i32.
struct IntegerProduct {
  /// One for each input.
  std::array<Factor, 2> factors;

  static std::optional<IntegerProduct> match(linalg::LinalgOp op);

  bool hasZeroPoint() const {
    return factors[0].zeroPoint != 0 || factors[1].zeroPoint != 0;
  }
  /// Whether the factors, and their zero points, have one or two bytes.
  bool splitsIntoBytes() const;
  /// Whether `instruction` can multiply these, with input number `weights` as
  /// its weights. Those are widened as they load, and activations in memory.
  bool suits(const MatrixInstruction &instruction, unsigned weights) const;
};

/// The sums that codes from `leastCode` to `largestCode`, times some weights,
/// can have.
class SumRange {
public:
  explicit SumRange(int64_t largestCode, int64_t leastCode = 0)
      : largestCode(static_cast<double>(largestCode)),
        leastCode(static_cast<double>(leastCode)) {}

  void add(double weight) {
    highest += std::max(largestCode * weight, leastCode * weight);
    lowest += std::min(largestCode * weight, leastCode * weight);
  }
  /// Returns the sign of a sum that a signed integer cannot hold, or else 0.
  int findOverflow(unsigned bits = 16) const {
    auto limit = static_cast<double>(int64_t{1} << (bits - 1));
    return highest >= limit ? 1 : -static_cast<int>(lowest < -limit);
  }

private:
  double largestCode, leastCode;
  double lowest = 0, highest = 0;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_PLAN_INTEGERPRODUCT_H
