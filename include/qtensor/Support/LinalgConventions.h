//===- LinalgConventions.h - What linalg cannot say -------------*- C++ -*-===//
//
// All that the front end and the back ends agree on, beyond upstream's ops.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_SUPPORT_LINALGCONVENTIONS_H
#define QTENSOR_SUPPORT_LINALGCONVENTIONS_H

#include "qtensor/Support/ElementTypeUtils.h"

#include "mlir/IR/BuiltinAttributes.h"

namespace mlir::qtensor {

// The qtensor dialect's description says what these hold. In a tree, a leaf is
// the number of a tensor, and a node is {"tuple" | "list" | "dict": ...}.
inline constexpr StringLiteral kAxesAttrName = "qtensor.axes";
inline constexpr StringLiteral kDtypeAttrName = "qtensor.dtype";
inline constexpr StringLiteral kFailureAttrName = "qtensor.failure";
inline constexpr StringLiteral kInputTreeAttrName = "qtensor.input_tree";
inline constexpr StringLiteral kResultTreeAttrName = "qtensor.result_tree";
inline constexpr StringLiteral kLeastSizesAttrName = "qtensor.least_sizes";
inline constexpr StringLiteral kLargestCodeAttrName = "qtensor.largest_code";

/// Of a float sum that is marked `reassoc`. `qtensor.reduce` defines its order.
inline constexpr int64_t kPartialSums = 32;

/// Returns the element type that a caller sees, for an argument or a result
/// that is stored as `element` and has the attributes `attrs`, which may be
/// null. Returns null unless that is one of `qtelements::kDtypes`.
inline Type getDtype(Type element, DictionaryAttr attrs) {
  auto declared = attrs ? attrs.getAs<TypeAttr>(kDtypeAttrName) : nullptr;
  if (declared && element.isInteger(8) &&
      (declared.getValue().isUnsignedInteger(8) ||
       declared.getValue().isSignlessInteger(1)))
    return declared.getValue();
  bool isDtype =
      isStorageType(element) && findElementType(element, qtelements::kDtypes);
  return isDtype ? element : Type();
}

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_LINALGCONVENTIONS_H
