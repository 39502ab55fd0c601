//===- Casts.cpp - cast, convert, from_builtin and to_builtin -------------===//

#include "OpSupport.h"

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// cast
//===----------------------------------------------------------------------===//

/// The names that the result declares replace those of the input.
FailureOr<DimRule> CastOp::getDimRule() {
  // cast_c1
  SmallVector<Axis> axes(getInput().getType().getAxes());
  for (auto [axis, declared] : llvm::zip(axes, getType().getAxes()))
    axis.name = declared.name;
  DimRule rule = DimRule::forResult(axes);
  rule.addAlignedOperand(axes);
  return rule;
}

Grid CastOp::inferGrid() {
  Grid declared = getGrid(*this), input = getAlignedGrid(*this, 0);
  if (declared && getAssume())
    return declared;
  return declared && !input && isZeros(getInput()) ? Grid::get(declared.eps, {})
                                                   : input;
}

NDArray CastOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  return *arrays[0];
}

LogicalResult CastOp::verify() {
  // cast_c2
  if (!getInput().getType().isStoredLike(getType()))
    return emitOpError("must keep the element type and, for codes, the zero "
                       "point");
  return success();
}

// This is no folder, since a cast that changes nothing still holds a type in
// place while a pass runs.
LogicalResult CastOp::canonicalize(CastOp op, PatternRewriter &rewriter) {
  return replaceIfSameType(op, op.getInput(), rewriter);
}

//===----------------------------------------------------------------------===//
// convert
//===----------------------------------------------------------------------===//

Grid ConvertOp::inferGrid() { return Grid::none(); }

NDArray ConvertOp::evaluate(OperandArrays arrays, const SymbolValues &) {
  return NDArray::widen(arrays[0]->narrow(getType().getElementType()));
}

LogicalResult ConvertOp::verify() {
  // convert_c2
  auto widens = [](QTensorType from, QTensorType to) {
    return from.hasHalves() && to.getElementType().isF32();
  };
  QTensorType input = getInput().getType();
  if (!widens(input, getType()) && !widens(getType(), input))
    return emitOpError("converts between f32 and either f16 or bf16");
  return success();
}

//===----------------------------------------------------------------------===//
// from_builtin and to_builtin
//===----------------------------------------------------------------------===//

/// Checks from_builtin_c1 or to_builtin_c1.
static LogicalResult verifyBuiltinType(Operation *op, QTensorType type,
                                       Type builtin) {
  if (builtin != type.getBuiltinType())
    return op->emitOpError()
           << "needs the builtin type " << type.getBuiltinType() << ", but has "
           << builtin;
  return success();
}

Grid FromBuiltinOp::inferGrid() {
  return getGrid(*this) ? getGrid(*this) : Grid::none();
}

LogicalResult FromBuiltinOp::verify() {
  return verifyBuiltinType(*this, getType(), getInput().getType());
}

/// The way through a builtin tensor forgets a float's grid, unless its type
/// has been settled.
LogicalResult FromBuiltinOp::canonicalize(FromBuiltinOp op,
                                          PatternRewriter &rewriter) {
  auto producer = op.getInput().getDefiningOp<ToBuiltinOp>();
  if (!producer || !getGrid(op).isInferred)
    return failure();
  return replaceIfSameType(op, producer.getInput(), rewriter);
}

LogicalResult ToBuiltinOp::verify() {
  return verifyBuiltinType(*this, getInput().getType(), getType());
}

OpFoldResult ToBuiltinOp::fold(FoldAdaptor) {
  auto producer = getInput().getDefiningOp<FromBuiltinOp>();
  return producer ? producer.getInput() : Value();
}
