//===- MatrixInstruction.h - Instructions for products ----------*- C++ -*-===//

#ifndef QTENSOR_CODEGEN_MATRIXINSTRUCTION_H
#define QTENSOR_CODEGEN_MATRIXINSTRUCTION_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::qtensor {

enum class Signs : uint8_t { Unsigned, Signed, Either };

/// An instruction that adds the product of `rows x depth` activations and
/// `depth x columns` weights to sums of 32 bits. A vector's dot has one row.
struct MatrixInstruction {
  StringRef name;
  int64_t rows = 1;
  int64_t columns;
  int64_t depth;

  /// The width of both factors.
  unsigned factorBits = 8;
  Signs activations = Signs::Unsigned;
  Signs weights = Signs::Signed;

  /// Packing: this many weights of one column are adjacent, and those of the
  /// next column follow. With 0, a column has all of its weights together.
  int64_t adjacentTerms;
  /// Whether it takes weights that a kernel has written in that order. Others
  /// need constants, which can be inspected and repacked.
  bool takesComputedWeights = false;

  /// Whether its kernel loads the factors wherever they are, and splits them
  /// into bytes in registers. It then takes those of 8 or 16 bits, zero points
  /// and run-time sizes, and has no say in layouts.
  bool splitsFactors = false;

  /// Activations must start on a multiple of the first, in bytes, and move
  /// fastest on a multiple of the second.
  int64_t leastAlignment = 1;
  int64_t bestAlignment = 1;

  /// Whether large weights can make it saturate. The target then has to move
  /// those elsewhere, since every sum must be exact.
  bool saturates = false;

  /// The cycles from one to the next on a typical core, at full speed.
  double cycles;

  double getProductsPerCycle() const {
    return static_cast<double>(rows * columns * depth) / cycles;
  }
};

} // namespace mlir::qtensor

#endif // QTENSOR_CODEGEN_MATRIXINSTRUCTION_H
