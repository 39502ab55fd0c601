//===- Einsum.h - Sums of products of several tensors -----------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_EINSUM_H
#define QTENSOR_DIALECT_QTENSOR_IR_EINSUM_H

#include "qtensor/Dialect/QTensor/IR/TensorBuilder.h"

namespace mlir::qtensor {

/// A tensor with a letter for each axis.
struct Factor {
  Value value;
  std::string letters;

  /// Returns the tensor with its axes in the order of `all`, and with size 1
  /// for the letters that it lacks. It must have no others.
  Value alignTo(TensorBuilder &builder, StringRef all) const;
  /// Removes the axes of size 1 whose letter has another size.
  void dropBroadcasts(TensorBuilder &builder, function_ref<Size(char)> getSize);
  /// Replaces the axes that share a letter with their diagonal.
  void takeDiagonals(TensorBuilder &builder);
};

/// Gives each key a letter of its own, for up to 52 keys.
template <typename Key>
class Lettering {
public:
  char get(Key key) {
    if (!llvm::is_contained(keys, key))
      keys.push_back(key);
    auto index = static_cast<size_t>(llvm::find(keys, key) - keys.begin());
    // Past the end, a contraction reports the letter as malformed.
    return index < kLetters.size() ? kLetters[index] : '?';
  }

  template <typename Range>
  std::string getAll(Range &&range) {
    std::string letters;
    for (auto &&key : range)
      letters += get(key);
    return letters;
  }

private:
  static constexpr llvm::StringLiteral kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  SmallVector<Key> keys;
};

/// Multiplies `factors`, and sums over the letters that `result` lacks, without
/// building the whole product. Axes of one letter must have one size.
Value emitEinsum(TensorBuilder &builder, SmallVector<Factor> factors,
                 StringRef result);

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_EINSUM_H
