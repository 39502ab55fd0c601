//===- Elementwise.cpp - Lower elementwise qtensor ops to linalg ----------===//

#include "EmittedFloat.h"
#include "qtensor/Dialect/QTensor/IR/Functions.h"

using namespace mlir;
using namespace mlir::qtensor;

using Predicate = arith::CmpFPredicate;

// Each of these computes one element of an op's result from its operands'.

template <typename OpTy, typename ArithOp>
static Value emitBinary(LinalgBuilder &b, OpTy, ValueRange elements) {
  return ArithOp::create(b, elements[0], elements[1]);
}

static Value emitMul(LinalgBuilder &b, MulOp op, ValueRange elements) {
  QTensorType type = op.getType();
  if (!type.hasCodes())
    return arith::MulFOp::create(b, elements[0], elements[1]);
  Type working = b.getWorkingType(type);
  Value lhs = b.emitCount(elements[0], op.getLhs().getType(), working);
  Value rhs = b.emitCount(elements[1], op.getRhs().getType(), working);
  return b.emitStoredCode(arith::MulIOp::create(b, lhs, rhs),
                          type.getGrid().zeroPoint, type);
}

static Value emitMaximum(LinalgBuilder &b, MaximumOp op, ValueRange elements) {
  return b.emitMax(op.getType(), elements[0], elements[1]);
}

static Value emitMinimum(LinalgBuilder &b, MinimumOp op, ValueRange elements) {
  if (!op.getType().hasCodes())
    return b.emitInF32<arith::MinimumFOp>(elements[0], elements[1]);
  if (op.getType().getElementType().isUnsignedInteger())
    return arith::MinUIOp::create(b, elements[0], elements[1]);
  return arith::MinSIOp::create(b, elements[0], elements[1]);
}

static Value emitCompare(LinalgBuilder &b, CompareOp op, ValueRange elements) {
  constexpr std::array kPredicates{Predicate::OEQ, Predicate::UNE,
                                   Predicate::OGT, Predicate::OGE};
  Value holds = arith::CmpFOp::create(
      b, kPredicates[llvm::to_underlying(op.getRelation())], elements[0],
      elements[1]);
  return arith::UIToFPOp::create(b, b.getF32Type(), holds);
}

static Value emitSelect(LinalgBuilder &b, SelectOp op, ValueRange elements) {
  return arith::SelectOp::create(
      b, b.emitIsNonzero(elements[0], op.getCondition().getType()), elements[1],
      elements[2]);
}

static Value emitConvert(LinalgBuilder &b, ConvertOp op, ValueRange elements) {
  Type type = op.getType().getElementType();
  if (type.isF32())
    return arith::ExtFOp::create(b, type, elements[0]);
  return arith::TruncFOp::create(b, type, elements[0]);
}

static Value emitRound(LinalgBuilder &b, RoundOp op, ValueRange elements) {
  return EmittedFloat(b, elements[0]).round(op.getRounding()).getValue();
}

static Value emitApply(LinalgBuilder &b, ApplyOp op, ValueRange elements) {
  return applyInF32(op.getFunction(), EmittedFloat(b, elements[0])).getValue();
}

static Value emitPow(LinalgBuilder &b, PowOp, ValueRange elements) {
  return functions::pow(EmittedFloat(b, elements[0]),
                        EmittedFloat(b, elements[1]))
      .getValue();
}

static Value emitClamp(LinalgBuilder &b, ClampOp op, ValueRange elements) {
  auto [min, max] = op.getBounds();
  Value value = elements[0];
  if (op.getMin())
    value = b.emitLimit(value, Predicate::UGE, min);
  if (op.getMax())
    value = b.emitLimit(value, Predicate::ULE, max);
  return value;
}

template <typename OpTy, Value (*Emit)(LinalgBuilder &, OpTy, ValueRange)>
static Value lowerElementwise(LinalgBuilder &b, OpTy op,
                              typename OpTy::Adaptor adaptor) {
  return b.emitElementwise(adaptor.getOperands(), [&](ValueRange elements) {
    return Emit(b, op, elements);
  });
}

template <typename OpTy, Value (*Emit)(LinalgBuilder &, OpTy, ValueRange)>
using Lower = LowerOp<OpTy, lowerElementwise<OpTy, Emit>>;

void qtensor::populateElementwisePatterns(const TypeConverter &converter,
                                          RewritePatternSet &patterns) {
  patterns.add<Lower<AddOp, emitBinary<AddOp, arith::AddFOp>>,
               Lower<DivOp, emitBinary<DivOp, arith::DivFOp>>,
               Lower<ScaleOp, emitBinary<ScaleOp, arith::MulFOp>>,
               Lower<MulOp, emitMul>, Lower<MaximumOp, emitMaximum>,
               Lower<MinimumOp, emitMinimum>, Lower<CompareOp, emitCompare>,
               Lower<SelectOp, emitSelect>, Lower<RoundOp, emitRound>,
               Lower<ApplyOp, emitApply>, Lower<PowOp, emitPow>,
               Lower<ClampOp, emitClamp>, Lower<ConvertOp, emitConvert>>(
      converter, patterns.getContext());
}
