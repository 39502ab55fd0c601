//===- LinalgBuilder.cpp - What the lowerings to linalg share -------------===//

#include "LinalgBuilder.h"
#include "qtensor/Dialect/QTensor/IR/SymbolSources.h"
#include "qtensor/Support/SizeArithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qtensor;

OpFoldResult LinalgBuilder::emitSize(Size size) {
  if (size.isStatic())
    return getIndexAttr(size.getStatic());
  return emitIndex(*this, size, [&](Symbol symbol) -> Value {
    SymbolSource source = *findSymbolSource(op, symbol);
    return tensor::DimOp::create(*this, source.tensor, source.axis);
  });
}

SmallVector<OpFoldResult> LinalgBuilder::emitSizes(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [&](Size size) { return emitSize(size); });
}

Value LinalgBuilder::emitScalar(Type type, double value) {
  if (isa<FloatType>(type))
    return arith::ConstantOp::create(*this, getFloatAttr(type, value));
  APInt bits(type.getIntOrFloatBitWidth(), static_cast<int64_t>(value),
             /*isSigned=*/true, /*implicitTrunc=*/true);
  return arith::ConstantOp::create(*this, getIntegerAttr(type, bits));
}

Value LinalgBuilder::emitInteger(OpFoldResult size, Type type) {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return emitScalar(type, static_cast<double>(*known));
  return arith::IndexCastOp::create(*this, type, cast<Value>(size));
}

Value LinalgBuilder::emitConstant(const TypedArray &values) {
  return arith::ConstantOp::create(*this, cast<TypedAttr>(values.toAttr()));
}

Value LinalgBuilder::emitEmptyResult() {
  QTensorType type = getTensorType(op->getResult(0));
  return tensor::EmptyOp::create(*this, emitSizes(type.getSizes()),
                                 type.getBuiltinType().getElementType());
}

Value LinalgBuilder::emitGeneric(ValueRange inputs,
                                 ArrayRef<AffineMap> inputMaps, Value init,
                                 function_ref<Value(ValueRange)> body) {
  unsigned rank = cast<RankedTensorType>(init.getType()).getRank();
  unsigned numLoops = inputMaps.empty() ? rank : inputMaps.front().getNumDims();
  SmallVector<AffineMap> maps(inputMaps);
  maps.push_back(getMultiDimIdentityMap(numLoops).getSliceMap(0, rank));
  SmallVector<utils::IteratorType> iterators(rank,
                                             utils::IteratorType::parallel);
  iterators.resize(numLoops, utils::IteratorType::reduction);

  auto generic = linalg::GenericOp::create(
      *this, init.getType(), inputs, init, maps, iterators,
      [&](OpBuilder &nested, Location, ValueRange elements) {
        InsertionGuard guard(*this);
        setInsertionPointToEnd(nested.getInsertionBlock());
        linalg::YieldOp::create(*this, body(elements));
      });
  return generic.getResult(0);
}

Value LinalgBuilder::emitElementwise(ValueRange inputs,
                                     function_ref<Value(ValueRange)> body) {
  return emitGeneric(
      inputs,
      cast<DimRuleOpInterface>(op).getDimRule()->getIndexingMaps(getContext()),
      emitEmptyResult(), body);
}

AffineMap LinalgBuilder::getBroadcastMap(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<AffineExpr> indices;
  for (auto [axis, size] : llvm::enumerate(type.getShape()))
    indices.push_back(size == 1 ? getAffineConstantExpr(0)
                                : getAffineDimExpr(axis));
  return AffineMap::get(type.getRank(), 0, indices, getContext());
}

Value LinalgBuilder::emitCodeCast(Value code, QTensorType type, Type to) {
  return convertScalarToDtype(*this, getLoc(), code, to,
                              type.getElementType().isUnsignedInteger());
}

Value LinalgBuilder::emitCount(Value code, QTensorType type, Type to) {
  Value wide = emitCodeCast(code, type, to);
  int64_t zeroPoint = type.getGrid().zeroPoint;
  if (zeroPoint == 0)
    return wide;
  return arith::SubIOp::create(*this, wide,
                               emitScalar(to, static_cast<double>(zeroPoint)));
}

Value LinalgBuilder::emitStoredCode(Value value, int64_t amount,
                                    QTensorType type) {
  if (amount != 0)
    value = arith::AddIOp::create(
        *this, value, emitScalar(value.getType(), static_cast<double>(amount)));
  Type stored = type.getBuiltinType().getElementType();
  if (stored.getIntOrFloatBitWidth() >= value.getType().getIntOrFloatBitWidth())
    return emitCodeCast(value, type, stored);
  // The flag lets a back end narrow with a saturating pack.
  auto fits = type.getElementType().isUnsignedInteger()
                  ? arith::IntegerOverflowFlags::nuw
                  : arith::IntegerOverflowFlags::nsw;
  return arith::TruncIOp::create(*this, stored, value, fits);
}

Type LinalgBuilder::getWorkingType(QTensorType type) {
  Grid grid = type.getGrid();
  Interval all = grid.range.hull(grid.getCodeRange());
  return Interval::of(getI32Type()).contains(all) ? getI32Type() : getI64Type();
}

Value LinalgBuilder::emitLimit(Value value, arith::CmpFPredicate keep,
                               double bound) {
  Value limit = emitScalar(value.getType(), bound);
  return arith::SelectOp::create(
      *this, arith::CmpFOp::create(*this, keep, value, limit), value, limit);
}

Value LinalgBuilder::emitClamp(Value integer, Interval bounds) {
  Value low = emitScalar(integer.getType(), static_cast<double>(bounds.low));
  Value high = emitScalar(integer.getType(), static_cast<double>(bounds.high));
  return arith::MinSIOp::create(
      *this, arith::MaxSIOp::create(*this, integer, low), high);
}

Value LinalgBuilder::emitPosition(Value index, QTensorType type,
                                  OpFoldResult size) {
  Value position;
  if (type.hasCodes()) {
    position = emitCount(index, type, getWorkingType(type));
  } else {
    index = emitLimit(index, arith::CmpFPredicate::OGT, 0);
    index = emitLimit(index, arith::CmpFPredicate::OLT, kMaxElements);
    position = arith::FPToSIOp::create(*this, getI64Type(), index);
  }
  std::optional<int64_t> known = getConstantIntValue(size);
  if (known) {
    // A table with an entry for every byte is safe as it is.
    bool coversAll = type.getElementType().isUnsignedInteger(8) &&
                     type.getGrid().zeroPoint == 0 && *known > UINT8_MAX;
    Interval all = Interval::of(cast<IntegerType>(position.getType()));
    if (!coversAll)
      position = emitClamp(position, {0, std::min(*known - 1, all.high)});
  } else {
    Type i64 = getI64Type();
    Value last = arith::SubIOp::create(*this, emitInteger(size, i64),
                                       emitScalar(i64, 1));
    position = convertScalarToDtype(*this, getLoc(), position, i64,
                                    /*isUnsignedCast=*/false);
    position = arith::MinSIOp::create(
        *this, arith::MaxSIOp::create(*this, position, emitScalar(i64, 0)),
        last);
  }
  return arith::IndexCastOp::create(*this, getIndexType(), position);
}

Value LinalgBuilder::emitWidenedHalf(Value element) {
  if (!element.getType().isF16() && !element.getType().isBF16())
    return element;
  return arith::ExtFOp::create(*this, getF32Type(), element);
}

Value LinalgBuilder::emitMax(QTensorType type, Value lhs, Value rhs) {
  if (!type.hasCodes())
    return emitInF32<arith::MaximumFOp>(lhs, rhs);
  if (type.getElementType().isUnsignedInteger())
    return arith::MaxUIOp::create(*this, lhs, rhs);
  return arith::MaxSIOp::create(*this, lhs, rhs);
}

Value LinalgBuilder::emitIsNonzero(Value element, QTensorType type) {
  element = emitWidenedHalf(element);
  if (!type.hasCodes())
    return arith::CmpFOp::create(*this, arith::CmpFPredicate::UNE, element,
                                 emitScalar(element.getType(), 0));
  auto zeroPoint = static_cast<double>(type.getGrid().zeroPoint);
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::ne, element,
                               emitScalar(element.getType(), zeroPoint));
}
