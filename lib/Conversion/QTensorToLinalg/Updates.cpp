//===- Updates.cpp - Lower scans and scatters -----------------------------===//

#include "Lines.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

/// Returns `element`, of a tensor of `type`, as a term of a sum in `sumType`.
static Value emitTerm(LinalgBuilder &b, Value element, QTensorType type,
                      QTensorType sumType) {
  return type.hasCodes() ? b.emitCount(element, type, b.getWorkingType(sumType))
                         : element;
}

/// Updates the element `old`, of a tensor of `type`, by `x`, of one of `xType`.
static Value emitUpdate(LinalgBuilder &b, Update update, Value old,
                        QTensorType type, Value x, QTensorType xType) {
  switch (update) {
  case Update::Replace:
    return x;
  case Update::Max:
    return b.emitMax(type, old, x);
  case Update::Product:
    return arith::MulFOp::create(b, old, x);
  case Update::Sum:
    if (!type.hasCodes())
      return arith::AddFOp::create(b, old, x);
    Value wide = b.emitCodeCast(old, type, b.getWorkingType(type));
    return b.emitStoredCode(
        arith::AddIOp::create(b, wide, emitTerm(b, x, xType, type)), 0, type);
  }
  llvm_unreachable("unknown update");
}

/// Returns the stored element that `update` leaves any other alone with.
static Value emitNeutral(LinalgBuilder &b, Update update, QTensorType type) {
  Type element = type.getBuiltinType().getElementType();
  if (!type.hasCodes())
    return b.emitScalar(element, update == Update::Max       ? -HUGE_VAL
                                 : update == Update::Product ? 1.0
                                                             : -0.0);
  Grid grid = type.getGrid();
  int64_t code =
      update == Update::Max ? grid.getCodeRange().low : grid.zeroPoint;
  return b.emitScalar(element, static_cast<double>(code));
}

/// Returns `error` plus what the `sum` of `a` and `x` has lost.
static Value emitErrorSoFar(LinalgBuilder &b, Value error, Value a, Value x,
                            Value sum) {
  Value fromX = arith::SubFOp::create(b, sum, a);
  Value fromA = arith::SubFOp::create(b, sum, fromX);
  Value lostOfA = arith::SubFOp::create(b, a, fromA);
  Value lostOfX = arith::SubFOp::create(b, x, fromX);
  return arith::AddFOp::create(b, error,
                               arith::AddFOp::create(b, lostOfA, lostOfX));
}

static Value lowerScan(LinalgBuilder &b, ScanOp op, ScanOp::Adaptor adaptor) {
  QTensorType type = op.getType();
  OpFoldResult size = b.emitSize(type.getSize(op.getAxis()));
  bool isCompensated = isSerialSum(op) && !type.hasCodes();
  auto scanLine = [&](const Line &line, Value result) {
    SmallVector<Value> initial{result, emitNeutral(b, op.getUpdate(), type)};
    if (isCompensated)
      initial.push_back(b.emitScalar(b.getF32Type(), 0));
    auto step = [&](Value index, ValueRange carried) {
      SmallVector<Value> next(carried);
      Value x = line.read(adaptor.getInput(), index);
      Value total = next[1] = emitUpdate(b, op.getUpdate(), carried[1], type, x,
                                         op.getInput().getType());
      if (isCompensated) {
        Value error = next[2] =
            emitErrorSoFar(b, carried[2], carried[1], x, total);
        Value isNaN =
            arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, error, error);
        total = arith::SelectOp::create(b, isNaN, total,
                                        arith::AddFOp::create(b, total, error));
      }
      next[0] = line.write(carried[0], index, total);
      return next;
    };
    return emitCountingLoop(b, b.getIndexAttr(0), size, initial, step);
  };
  return Line::updateEach(b, b.emitEmptyResult(), type, op.getAxis(), scanLine);
}

static Value lowerScatter(LinalgBuilder &b, ScatterOp op,
                          ScatterOp::Adaptor adaptor) {
  QTensorType type = op.getType(), inputType = op.getInput().getType();
  Value start = adaptor.getInput();
  // A sum may need wider codes than it starts from.
  if (!inputType.isStoredLike(type))
    start = b.emitGeneric(start, b.getMultiDimIdentityMap(type.getRank()),
                          b.emitEmptyResult(), [&](ValueRange elements) {
                            return b.emitStoredCode(
                                emitTerm(b, elements[0], inputType, type),
                                type.getGrid().zeroPoint, type);
                          });
  OpFoldResult size = b.emitSize(type.getSize(op.getAxis()));
  OpFoldResult count = b.emitSize(op.getNumUpdates());
  auto scatterLine = [&](const Line &line, Value result) {
    auto step = [&](Value index, ValueRange carried) -> SmallVector<Value> {
      Value target = b.emitPosition(line.read(adaptor.getIndices(), index),
                                    op.getIndices().getType(), size);
      Value x = line.read(adaptor.getSource(), index);
      if (op.getUpdate() != Update::Replace)
        x = emitUpdate(b, op.getUpdate(), line.read(carried[0], target), type,
                       x, op.getSource().getType());
      return {line.write(carried[0], target, x)};
    };
    return emitCountingLoop(b, b.getIndexAttr(0), count, result, step);
  };
  return Line::updateEach(b, start, type, op.getAxis(), scatterLine);
}

void qtensor::populateUpdatePatterns(const TypeConverter &converter,
                                     RewritePatternSet &patterns) {
  patterns.add<LowerOp<ScanOp, lowerScan>, LowerOp<ScatterOp, lowerScatter>>(
      converter, patterns.getContext());
}
