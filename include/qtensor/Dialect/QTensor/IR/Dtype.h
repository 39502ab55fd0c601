//===- Dtype.h - The element types of inputs and results --------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_DTYPE_H
#define QTENSOR_DIALECT_QTENSOR_IR_DTYPE_H

#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

namespace mlir::qtensor {

/// Returns the element type that a caller sees, for an argument or a result
/// that is stored as `element` and has the attributes `attrs`, which may be
/// null. That is f32, ui8, i8, i16, i32, i64 or i1, and null for any other.
inline Type getDtype(Type element, DictionaryAttr attrs) {
  auto declared =
      attrs ? attrs.getAs<TypeAttr>(QTensorDialect::kDtypeAttrName) : nullptr;
  if (declared && element.isInteger(8) &&
      (declared.getValue().isUnsignedInteger(8) ||
       declared.getValue().isSignlessInteger(1)))
    return declared.getValue();
  bool isInteger =
      element.isSignlessInteger() &&
      llvm::is_contained({8U, 16U, 32U, 64U}, element.getIntOrFloatBitWidth());
  return element.isF32() || element.isUnsignedInteger(8) || isInteger ? element
                                                                      : Type();
}

/// Returns NumPy's name for a type that `getDtype` gives.
inline std::string getDtypeName(Type dtype) {
  if (dtype.isInteger(1))
    return "bool";
  return (dtype.isF32() ? "float"
                        : (dtype.isUnsignedInteger() ? "uint" : "int")) +
         std::to_string(dtype.getIntOrFloatBitWidth());
}

} // namespace mlir::qtensor

#endif // QTENSOR_DIALECT_QTENSOR_IR_DTYPE_H
