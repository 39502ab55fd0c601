//===- OpSyntax.h - The custom parts of assembly formats --------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_IR_OPSYNTAX_H
#define QTENSOR_LIB_DIALECT_QTENSOR_IR_OPSYNTAX_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/OpImplementation.h"

namespace mlir::qtensor {

/// The syntax is `(a, b) -> c`, `a -> c` or `a`. The last of `types` is the
/// result's.
ParseResult parseSignatureTypes(OpAsmParser &parser, ArrayRef<Type *> types);
void printSignatureTypes(OpAsmPrinter &printer, Operation *op);

template <typename... Types>
ParseResult parseSignature(OpAsmParser &parser, Types &...types) {
  return parseSignatureTypes(parser, {&types...});
}
template <typename... Types>
void printSignature(OpAsmPrinter &printer, Operation *op, Types...) {
  printSignatureTypes(printer, op);
}

/// The syntax is `[%i, (%j, %k), _]`, for groups of one, two and no dims.
ParseResult parseGroups(OpAsmParser &parser,
                        SmallVectorImpl<OpAsmParser::UnresolvedOperand> &dims,
                        DenseI64ArrayAttr &groups);
void printGroups(OpAsmPrinter &printer, Operation *op, ValueRange dims,
                 ArrayRef<int64_t> groups);

/// The syntax is `[%a, %b] * [%x, %y]`.
ParseResult
parseTerms(OpAsmParser &parser,
           SmallVectorImpl<OpAsmParser::UnresolvedOperand> &inputs,
           SmallVectorImpl<OpAsmParser::UnresolvedOperand> &multipliers);
void printTerms(OpAsmPrinter &printer, Operation *op, ValueRange inputs,
                ValueRange multipliers);

/// An f32, in the fewest digits.
ParseResult parseBound(OpAsmParser &parser, FloatAttr &bound);
void printBound(OpAsmPrinter &printer, Operation *op, FloatAttr bound);

/// The syntax is `-> type`, or nothing if `value` implies the type.
ParseResult parseConstantType(OpAsmParser &parser, ElementsAttr value,
                              Type &type);
void printConstantType(OpAsmPrinter &printer, Operation *op, ElementsAttr value,
                       Type type);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_IR_OPSYNTAX_H
