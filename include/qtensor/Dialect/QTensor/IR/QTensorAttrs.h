//===- QTensorAttrs.h - Attributes of the qtensor dialect -------*- C++ -*-===//

#ifndef QTENSOR_DIALECT_QTENSOR_IR_QTENSORATTRS_H
#define QTENSOR_DIALECT_QTENSOR_IR_QTENSORATTRS_H

#include "qtensor/Support/LinalgConventions.h"
#include "qtensor/Support/NDArray.h"
#include "qtensor/Support/Size.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"

#include "qtensor/Dialect/QTensor/IR/QTensorDialect.h.inc"
#include "qtensor/Dialect/QTensor/IR/QTensorEnums.h.inc"

namespace mlir::qtensor {

struct Grid;

/// One factor of an eps: a step for each index along `axis`, or a single step.
struct EpsFactor {
  std::optional<int64_t> axis;
  DenseF64ArrayAttr steps;

  bool operator==(const EpsFactor &) const = default;
  friend llvm::hash_code hash_value(const EpsFactor &factor) {
    return llvm::hash_combine(factor.axis, factor.steps);
  }
};

/// Converts a size to and from an attribute, which is an integer if the size is
/// static.
Attribute getSizeAttr(MLIRContext *context, Size size);
Size getSizeOf(Attribute attr);
ParseResult parseExtent(AsmParser &parser, Attribute &attr);
void printExtent(AsmPrinter &printer, Operation *op, Attribute attr);

/// Rounds `value` to a whole number.
double roundAs(Rounding rounding, double value);

bool holds(Relation relation, double lhs, double rhs);

/// Returns the shortest float literal that reads back as a finite `value`.
std::string formatF32(float value);

class EpsAttr;
/// Prints what stands between the angle brackets of `eps`.
void printSteps(raw_ostream &os, EpsAttr eps);

} // namespace mlir::qtensor

#define GET_ATTRDEF_CLASSES
#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h.inc"

#endif // QTENSOR_DIALECT_QTENSOR_IR_QTENSORATTRS_H
