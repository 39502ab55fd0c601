//===- Dtype.h - The element types of inputs and results --------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_DTYPE_H
#define QTENSOR_DIALECT_QTENSOR_IR_DTYPE_H

#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

namespace mlir::qtensor {

/// Returns the element type that a caller sees, for an argument or a result
/// that is stored as `element` and has the attributes `attrs`, which may be
/// null. Returns null unless that is one of `qtelements::kDtypes`.
inline Type getDtype(Type element, DictionaryAttr attrs) {
  auto declared =
      attrs ? attrs.getAs<TypeAttr>(QTensorDialect::kDtypeAttrName) : nullptr;
  if (declared && element.isInteger(8) &&
      (declared.getValue().isUnsignedInteger(8) ||
       declared.getValue().isSignlessInteger(1)))
    return declared.getValue();
  bool isDtype =
      isStorageType(element) && findElementType(element, qtelements::kDtypes);
  return isDtype ? element : Type();
}

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_DTYPE_H
