//===- PackedTables.h - Look rows up in packed weights ----------*- C++ -*-===//
//
// A language model often ties its embedding table to its output layer. A lookup
// reads few rows, so it can afford to find them in the layer's packed weights,
// and the largest tensor of the model is stored once.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_PACKEDTABLES_H
#define QTENSOR_LIB_CODEGEN_TILES_PACKEDTABLES_H

#include "../Plan/Packing.h"
#include "IndexBuilder.h"

#include <deque>

namespace mlir::qtensor {

constexpr int64_t kNibbleBits = 4, kLargestNibble = 15;

/// Whether each of `bytes` fits in a nibble.
bool areNibbles(const TypedArray &bytes);
/// Returns the low half of `byte`, or else the high one.
Value emitNibble(IndexBuilder &builder, Value byte, Value isLow);
/// Returns the number that, added to each byte of `from`, gives that of `to`.
std::optional<char> findShift(ArrayRef<char> from, ArrayRef<char> to);

/// A matrix of weights, packed with one row in each lane.
struct PackedTable {
  TypedArray original;
  ElementsAttr packed;
  int64_t numRows, lanes;
  /// Loads the element in `column` of the row that is in `lane` of `block`.
  std::function<Value(IndexBuilder &, Value memory, Value block, Value lane,
                      Value column)>
      load;

  /// Returns element `index` of the original. `memory` holds the packed form.
  Value read(IndexBuilder &builder, Value memory, Value index) const;
};

/// The matrices that have been packed so far.
class PackedTables {
public:
  /// Notes the weights of `plan`, if they are a whole matrix.
  void record(const LoopNest &nest, const ContractionPlan &plan,
              const PackedConstant &packed);
  void record(PackedTable table) { tables.push_back(std::move(table)); }
  /// Returns the packed form of what a gather reads rows of, or null. Bytes may
  /// have been packed with one number added to all. A table of nibbles that no
  /// layer has is packed by itself.
  const PackedTable *find(const Access &gather);

private:
  /// Operands point to these.
  std::deque<PackedTable> tables;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_PACKEDTABLES_H
