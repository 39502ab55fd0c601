//===- DimSyntax.h - The syntax of groups of dims ---------------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_IR_DIMSYNTAX_H
#define QTENSOR_LIB_DIALECT_QTENSOR_IR_DIMSYNTAX_H

#include "mlir/IR/OpImplementation.h"

namespace mlir::qtensor {

/// The syntax is `[%i, (%j, %k), _]`, for groups of one, two and no dims.
ParseResult parseGroups(OpAsmParser &parser,
                        SmallVectorImpl<OpAsmParser::UnresolvedOperand> &dims,
                        DenseI64ArrayAttr &groups);
void printGroups(OpAsmPrinter &printer, Operation *op, ValueRange dims,
                 ArrayRef<int64_t> groups);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_IR_DIMSYNTAX_H
