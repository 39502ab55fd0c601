//===- QTensorOps.cpp - The syntax of qtensor ops -------------------------===//
//
// What each op means is in the folder Ops.
//
//===----------------------------------------------------------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "OpSyntax.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::qtensor;

ParseResult qtensor::parseSignatureTypes(OpAsmParser &parser,
                                         ArrayRef<Type *> types) {
  SMLoc loc = parser.getCurrentLocation();
  Type first, result;
  if (parser.parseType(first) ||
      (succeeded(parser.parseOptionalArrow()) && parser.parseType(result)))
    return failure();
  SmallVector<Type> all(types.size(), first);
  if (auto function = dyn_cast<FunctionType>(first)) {
    if (function.getNumInputs() + 1 != types.size() ||
        function.getNumResults() != 1 || result)
      return parser.emitError(loc)
             << "expected the types of " << types.size() - 1
             << " operands and one result, or one type for all of them";
    llvm::copy(function.getInputs(), all.begin());
    result = function.getResult(0);
  }
  all.back() = result ? result : first;
  llvm::copy(all, llvm::make_pointee_range(types).begin());
  return success();
}

void qtensor::printSignatureTypes(OpAsmPrinter &printer, Operation *op) {
  // The other operands of `bind` and `order` are dims.
  auto operands = llvm::filter_to_vector(
      op->getOperandTypes(), [](Type type) { return !isa<DimType>(type); });
  Type result = op->getResult(0).getType();
  if (!llvm::all_equal(operands))
    return printer.printFunctionalType(operands, ArrayRef(result));
  printer << operands.front();
  if (result != operands.front())
    printer << " -> " << result;
}

#define GET_OP_CLASSES
#include "qtensor/Dialect/QTensor/IR/QTensorOps.cpp.inc"
