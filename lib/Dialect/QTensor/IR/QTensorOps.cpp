//===- QTensorOps.cpp - Builders and verifiers of qtensor ops -------------===//
//
// Shapes are checked by the rules in DimRules.cpp. What is left is here.
//
//===----------------------------------------------------------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include "DimSyntax.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

#include "qtensor/Dialect/QTensor/IR/QTensorInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "qtensor/Dialect/QTensor/IR/QTensorOps.cpp.inc"

bool qtensor::hasLabelOps(Operation *root) {
  return root
      ->walk([](Operation *op) {
        return op->hasTrait<UsesNames>() || op->hasTrait<UsesDims>()
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

std::optional<NDArray> qtensor::getConstantElements(Value value) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return NDArray::fromAttr(constant.getValue());
  return std::nullopt;
}

std::optional<NDArray> qtensor::getUnbroadcastElements(Value value) {
  if (auto broadcast = value.getDefiningOp<BroadcastOp>())
    return getUnbroadcastElements(broadcast.getInput());
  if (!isa_and_present<SliceOp, ReshapeOp, TransposeOp>(value.getDefiningOp()))
    return getConstantElements(value);
  // Any view of one repeated number is that number.
  std::optional<NDArray> viewed =
      getUnbroadcastElements(value.getDefiningOp()->getOperand(0));
  if (!viewed || viewed->size() != 1)
    return std::nullopt;
  return NDArray::scalar(getTensorType(value).getRank(),
                         viewed->getValues().front());
}

MutableArrayRef<OpOperand> qtensor::getCopiedOperands(Operation *op) {
  MutableArrayRef<OpOperand> operands = op->getOpOperands();
  if (isa<SelectOp>(op))
    return operands.drop_front();
  if (isa<GatherOp>(op))
    return operands.take_front();
  bool copies = TypeSwitch<Operation *, bool>(op)
                    .Case<PoolOp, ReduceOp>(
                        [](auto own) { return own.getKind() == PoolKind::Max; })
                    .Default([](Operation *other) {
                      return other->hasTrait<SameStorage>();
                    });
  return copies ? operands : MutableArrayRef<OpOperand>();
}

bool qtensor::isCopied(OpOperand &use) {
  return llvm::is_contained(
      llvm::make_pointer_range(getCopiedOperands(use.getOwner())), &use);
}

//===----------------------------------------------------------------------===//
// Traits
//===----------------------------------------------------------------------===//

LogicalResult qtensor::detail::verifyInferredAxes(Operation *op) {
  FailureOr<SmallVector<Axis>> axes =
      cast<InferAxesOpInterface>(op).inferAxes();
  if (failed(axes))
    return failure();
  ArrayRef<Axis> declared = getTensorType(op->getResult(0)).getAxes();
  if (!llvm::equal(*axes, declared,
                   [](Axis lhs, Axis rhs) { return lhs.size == rhs.size; }))
    return op->emitOpError() << "gives shape " << ArrayRef(*axes)
                             << ", but its result has " << declared;
  return success();
}

LogicalResult qtensor::detail::verifySameStorage(Operation *op) {
  QTensorType result = getTensorType(op->getResult(0));
  for (OpOperand &operand : getCopiedOperands(op)) {
    QTensorType type = getTensorType(operand.get());
    if (type.getElementType() != result.getElementType() ||
        (type.hasCodes() &&
         type.getGrid().zeroPoint != result.getGrid().zeroPoint))
      return op->emitOpError("needs operands and a result of one element type "
                             "and, for codes, one zero point");
  }
  return success();
}

LogicalResult qtensor::detail::verifyAllRealsOrAllCodes(Operation *op) {
  QTensorType result = getTensorType(op->getResult(0));
  auto matchesResult = [&](Value value) {
    QTensorType type = getTensorType(value);
    return result.hasCodes() ? type.hasCodes() : type.getElementType().isF32();
  };
  if (!matchesResult(op->getResult(0)) ||
      !llvm::all_of(op->getOperands(), matchesResult))
    return op->emitOpError("needs operands and a result that are all f32 or "
                           "all codes");
  return success();
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

void ConstantOp::build(OpBuilder &builder, OperationState &state,
                       const NDArray &values, Type elementType, Grid grid) {
  build(builder, state,
        QTensorType::get(getUnnamedAxes(values.getShape()), elementType, grid),
        values.toAttr(elementType));
}

LogicalResult ConstantOp::verify() {
  ShapedType stored = getValue().getShapedType();
  if (stored.getShape() != ArrayRef(getType().getShape()) ||
      stored.getElementType() != getType().getElementType())
    return emitOpError() << "holds a " << stored
                         << ", which does not match its result";
  return NDArray::verifyAttr(getValue(), [&] { return emitOpError(); });
}

LogicalResult IotaOp::verify() {
  Grid own = getGrid(*this),
       law = getType().getRank() == 1 ? inferGrid() : Grid();
  if (!law || getStart().getFactor() < 0 || own.eps != law.eps ||
      own.zeroPoint != 0 || !own.range.contains(law.range))
    return emitOpError("must give one axis of codes, with eps 1, no zero point "
                       "and a range that holds them");
  return success();
}

LogicalResult QuantizeOp::verify() {
  QTensorType type = getType();
  if (type.getElementType().isF64())
    return emitOpError("gives f32 or codes, not f64");
  std::optional<int64_t> axis = getQuantizer().getAxis();
  int64_t numScales = getQuantizer().getScales().size();
  if (axis && (*axis < 0 || *axis >= type.getRank() ||
               type.getSize(*axis) != numScales))
    return emitOpError() << "has " << numScales << " scales along axis "
                         << *axis << ", but the shape is " << type.getAxes();
  return success();
}

LogicalResult ReinterpretOp::verify() {
  QTensorType input = getInput().getType();
  if (input.getElementType() != getType().getElementType() ||
      !getGrid(*this).getCodeRange().contains(input.getGrid().getCodeRange()))
    return emitOpError("needs a result that holds the codes of its input, in "
                       "the same element type");
  return success();
}

int RescaleOp::getFractionBits(Value operand) {
  return -std::ilogb(*getGrid(operand).eps.getPerTensorStep());
}

static bool isFixedPointNumber(Value operand) {
  Grid grid = getGrid(operand);
  if (!getTensorType(operand).hasCodes() || grid.zeroPoint != 0 ||
      !grid.eps.getPerTensorStep())
    return false;
  int bits = RescaleOp::getFractionBits(operand);
  return 0 <= bits && bits <= RescaleOp::kMaxFractionBits &&
         grid.eps.getPerTensorStep() == std::ldexp(1.0, -bits);
}

static LogicalResult verifyFixedPoint(RescaleOp op) {
  Value first = op.getMultipliers().front();
  if (!isFixedPointNumber(op.getOffset()) ||
      !llvm::all_of(op.getMultipliers(),
                    [&](Value multiplier) {
                      return isFixedPointNumber(multiplier) &&
                             getGrid(multiplier).eps == getGrid(first).eps;
                    }) ||
      op.getFractionBits(op.getOffset()) > op.getFractionBits(first))
    return op.emitOpError("needs integer multipliers of one eps, from 2^-62 to "
                          "1 and a power of two, and an offset no finer");
  if (!op.getType().hasCodes() ||
      !Interval{op.getShift(), op.getShift()}.isWithinLimit())
    return op.emitOpError("must round a fixed-point sum to codes, with a shift "
                          "that a range could hold");
  return success();
}

LogicalResult RescaleOp::verify() {
  if (getInputs().empty() || getInputs().size() != getMultipliers().size())
    return emitOpError("needs one multiplier for each of one or more inputs");
  if (isFixedPoint())
    return verifyFixedPoint(*this);
  if (!llvm::all_of(getMultipliers(), [&](Value multiplier) {
        return getTensorType(multiplier).getElementType() == getSumType();
      }))
    return emitOpError("needs multipliers and an offset of one float type");
  if (getType().getElementType().isF64())
    return emitOpError("gives f32 or codes, not f64");
  if (!getType().hasCodes())
    return getShift() == 0 ? success()
                           : emitOpError("cannot shift a float result");
  // The bounds must be exact in the sum's type, or the clamp would be off.
  int64_t limit = getSumType().isF32() ? 1 << 24 : 2 * Interval::kLimit;
  Interval exact{-limit, limit};
  if (!exact.contains({getShift(), getShift()}) ||
      !exact.contains(getType().getGrid().range.shiftBy(getShift())))
    return emitOpError() << "has a shifted range that " << getSumType()
                         << " cannot hold exactly";
  return success();
}

void ClampOp::build(OpBuilder &builder, OperationState &state, Type type,
                    Value input, double min, double max) {
  auto getBound = [&](double bound, double absent) {
    return bound == absent ? FloatAttr()
                           : builder.getF32FloatAttr(static_cast<float>(bound));
  };
  build(builder, state, type, input, getBound(min, -HUGE_VAL),
        getBound(max, HUGE_VAL));
}

std::pair<double, double> ClampOp::getBounds() {
  return {getMin() ? getMinAttr().getValueAsDouble() : -HUGE_VAL,
          getMax() ? getMaxAttr().getValueAsDouble() : HUGE_VAL};
}

LogicalResult ClampOp::verify() {
  auto [min, max] = getBounds();
  if (!(min <= max))
    return emitOpError("needs bounds that are numbers, with min <= max");
  return success();
}

LogicalResult PoolOp::verify() {
  return qtensor::detail::verifySameStorage(*this);
}

LogicalResult ReduceOp::verify() {
  return qtensor::detail::verifySameStorage(*this);
}

bool ReduceOp::hasPartialSums() {
  return getKind() == PoolKind::Sum && !getType().hasCodes() &&
         getAxes() == ArrayRef(getType().getRank() - 1);
}

bool FailIfOp::canFail() {
  Grid grid = getGrid(getFlags());
  return !grid || grid.range != Interval();
}

std::string FailIfOp::prefixLine(Location loc, const Twine &message) {
  auto line = loc->findInstanceOf<FileLineColLoc>();
  if (!line || line.getLine() == 0)
    return message.str();
  return (line.getFilename().getValue() + ":" + Twine(line.getLine()) + ": " +
          message)
      .str();
}

LogicalResult ReshapeOp::verify() {
  QTensorType input = getInput().getType();
  if (input.getNumElements() != getType().getNumElements())
    return emitOpError() << "cannot turn shape " << input.getAxes() << " into "
                         << getType().getAxes();
  return success();
}

YieldOp WhileOp::getYield() { return cast<YieldOp>(getBody()->back()); }

LogicalResult WhileOp::verifyRegions() {
  if (getBody()->empty() || !isa<YieldOp>(getBody()->back()))
    return emitOpError("must end in a qtensor.yield");
  for (Value condition : {getCondition(), getYield().getCondition()})
    if (getTensorType(condition).getRank() != 0)
      return emitOpError("needs conditions with no axes");
  auto isStoredAlike = [](Value value, Value result) {
    QTensorType own = getTensorType(value), carried = getTensorType(result);
    return own.getSizes() == carried.getSizes() &&
           own.getElementType() == carried.getElementType() &&
           (!own.hasCodes() ||
            own.getGrid().zeroPoint == carried.getGrid().zeroPoint);
  };
  if (!llvm::equal(getBody()->getArgumentTypes(), getResultTypes()) ||
      !llvm::equal(getInitial(), getResults(), isStoredAlike) ||
      !llvm::equal(getYield().getNext(), getResults(), isStoredAlike))
    return emitOpError(
        "must carry each tensor with one shape, one element type "
        "and, for codes, one zero point");
  return success();
}
