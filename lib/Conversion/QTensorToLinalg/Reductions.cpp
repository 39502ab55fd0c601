//===- Reductions.cpp - Lower contractions and pools to linalg ------------===//
//
// Integer sums wrap, which is harmless: the range in the result's type proves
// that the final value fits.
//
//===----------------------------------------------------------------------===//

#include "LinalgBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

/// Returns what a tensor of `type` stores for the value zero.
static double getStoredZero(QTensorType type) {
  return type.hasCodes() ? static_cast<double>(type.getGrid().zeroPoint) : 0;
}

static double getLeastStored(QTensorType type) {
  return type.hasCodes()
             ? static_cast<double>(type.getGrid().getCodeRange().low)
             : -HUGE_VAL;
}

static Value emitPadded(LinalgBuilder &b, Value input, const DimRule &rule,
                        double fill) {
  if (!rule.isPadded())
    return input;
  SmallVector<OpFoldResult> low(cast<ShapedType>(input.getType()).getRank(),
                                b.getIndexAttr(0));
  SmallVector<OpFoldResult> high = low;
  for (const DimRule::Window &window : rule.windows) {
    low[window.axis] = b.getIndexAttr(window.padLow);
    high[window.axis] = b.getIndexAttr(window.padHigh);
  }
  return tensor::PadOp::create(b, /*resultType=*/Type(), input, low, high,
                               b.emitScalar(getElementTypeOrSelf(input), fill));
}

static Value emitFilledResult(LinalgBuilder &b, double fill) {
  Value empty = b.emitEmptyResult();
  Value scalar = b.emitScalar(getElementTypeOrSelf(empty), fill);
  return linalg::FillOp::create(b, scalar, empty).getResult(0);
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

/// Returns the operand of a contraction that holds constant, centred weights.
static std::optional<unsigned> findWeights(Operation *op, const DimRule &rule) {
  for (unsigned operand : {1, 0}) {
    Value value = op->getOperand(operand);
    if (value.getDefiningOp<ConstantOp>() && getGrid(value).zeroPoint == 0 &&
        rule.isIndexedByLoops(operand) && !(operand == 0 && rule.isPadded()))
      return operand;
  }
  return std::nullopt;
}

/// Tells the back ends if bytes or words use less than their whole range.
static void declareLargestCode(Operation *contraction, QTensorType activation) {
  Type element = activation.getElementType();
  Grid grid = activation.getGrid();
  int64_t largest =
      std::max(grid.getCodeRange().getMagnitude(), std::abs(grid.zeroPoint));
  if (largest < (element.isUnsignedInteger(8)    ? UINT8_MAX
                 : element.isSignlessInteger(16) ? INT16_MAX
                                                 : 0))
    contraction->setDiscardableAttr(
        kLargestCodeAttrName, Builder(contraction).getI64IntegerAttr(largest));
}

template <typename OpTy>
static Value lowerContraction(LinalgBuilder &b, OpTy op,
                              typename OpTy::Adaptor adaptor) {
  DimRule rule = *op.getDimRule();
  QTensorType type = op.getType();
  Type sumType = type.getBuiltinType().getElementType();
  std::array types{getTensorType(op->getOperand(0)),
                   getTensorType(op->getOperand(1))};
  Value lhs =
      emitPadded(b, adaptor.getOperands()[0], rule, getStoredZero(types[0]));

  // sum((q - z) * w) is sum(q * w) - z * sum(w), whose last term is a constant.
  std::optional<unsigned> weights =
      type.hasCodes() ? findWeights(op, rule) : std::nullopt;
  double inputZero = weights ? getStoredZero(types[1 - *weights]) : 0;
  Value init;
  if (weights && inputZero != 0) {
    NDArray sums =
        rule.sumOverReductions(*weights,
                               *getConstantArray(op->getOperand(*weights)))
            .getTotal();
    Value first = b.emitConstant(sums.map([&](double sum) {
      return getStoredZero(type) - inputZero * sum;
    }),
                                 sumType);
    init = b.emitGeneric(first, b.getBroadcastMap(first), b.emitEmptyResult(),
                         [](ValueRange elements) { return elements[0]; });
  } else {
    init = emitFilledResult(b, getStoredZero(type));
  }

  auto body = [&](ValueRange elements) -> Value {
    if (!type.hasCodes())
      return math::FmaOp::create(b, elements[0], elements[1], elements[2]);
    auto getFactor = [&](unsigned operand) {
      return weights
                 ? b.emitCodeCast(elements[operand], types[operand], sumType)
                 : b.emitCount(elements[operand], types[operand], sumType);
    };
    Value left = getFactor(0), right = getFactor(1);
    return arith::AddIOp::create(b, elements[2],
                                 arith::MulIOp::create(b, left, right));
  };
  Value result =
      b.emitGeneric({lhs, adaptor.getOperands()[1]},
                    rule.getIndexingMaps(b.getContext()), init, body);
  if (weights)
    declareLargestCode(result.getDefiningOp(), types[1 - *weights]);
  return result;
}

/// Gives one generic for the sum of each block, and one that takes those in.
static Value lowerContractBlocks(LinalgBuilder &b, ContractBlocksOp op,
                                 ContractBlocksOp::Adaptor adaptor) {
  SmallVector<AffineMap> maps =
      op.getDimRule()->getIndexingMaps(b.getContext());
  QTensorType inputType = op.getInput().getType();
  QTensorType codeType = op.getCodes().getType();
  bool isExact = inputType.hasCodes();
  Type i32 = b.getI32Type(), f32 = b.getF32Type();
  auto emitZeros = [&](ArrayRef<Size> sizes) {
    Type type = isExact ? i32 : f32;
    Value empty = tensor::EmptyOp::create(b, b.emitSizes(sizes), type);
    return linalg::FillOp::create(b, b.emitScalar(type, 0), empty).getResult(0);
  };
  auto emitZeroPoint = [&](Value element) {
    return b.emitCodeCast(element, op.getZeroPoints().getType(), i32);
  };
  // Returns the map of what is the same for all terms, in the other loops.
  auto dropTerms = [&](AffineMap map) {
    unsigned terms = map.getNumDims() - 1;
    return map.replace(b.getAffineDimExpr(terms), b.getAffineConstantExpr(0),
                       terms, /*numResultSyms=*/0);
  };

  SmallVector<Size> sizes = op.getType().getSizes();
  sizes.push_back(codeType.getSize(1));
  SmallVector<Value> factors{adaptor.getInput(), adaptor.getCodes()};
  SmallVector<AffineMap> factorMaps{maps[0], maps[2]};
  if (!isExact) {
    factors.push_back(adaptor.getZeroPoints());
    factorMaps.push_back(maps[3]);
  }
  Value sums = b.emitGeneric(
      factors, factorMaps, emitZeros(sizes), [&](ValueRange elements) -> Value {
        Value code = b.emitCodeCast(elements[1], codeType, i32);
        if (isExact)
          return arith::AddIOp::create(
              b, elements[2],
              arith::MulIOp::create(
                  b, b.emitCodeCast(elements[0], inputType, i32), code));
        Value count =
            arith::SubIOp::create(b, code, emitZeroPoint(elements[2]));
        return math::FmaOp::create(b, elements[0],
                                   arith::SIToFPOp::create(b, f32, count),
                                   elements[3]);
      });

  SmallVector<Value> inputs{sums, adaptor.getInputSteps(), adaptor.getSteps()};
  SmallVector<AffineMap> inputMaps{b.getMultiDimIdentityMap(sizes.size()),
                                   dropTerms(maps[1]), dropTerms(maps[4])};
  // sum(q * (w - z)) is sum(q * w) - z * sum(q), whose last sum serves all
  // outputs.
  if (isExact) {
    Value totals = b.emitGeneric(
        adaptor.getInput(), b.getMultiDimIdentityMap(inputType.getRank()),
        emitZeros(ArrayRef(inputType.getSizes()).drop_back()),
        [&](ValueRange elements) {
          return arith::AddIOp::create(
              b, elements[1], b.emitCodeCast(elements[0], inputType, i32));
        });
    inputs.append({totals, adaptor.getZeroPoints()});
    inputMaps.append({dropTerms(maps[0]).dropResult(inputType.getRank() - 1),
                      dropTerms(maps[3])});
  }
  return b.emitGeneric(
      inputs, inputMaps, emitFilledResult(b, 0), [&](ValueRange elements) {
        Value sum = elements[0];
        if (isExact) {
          Value excess =
              arith::MulIOp::create(b, elements[3], emitZeroPoint(elements[4]));
          sum = arith::SIToFPOp::create(b, f32,
                                        arith::SubIOp::create(b, sum, excess));
        }
        return math::FmaOp::create(b,
                                   arith::MulFOp::create(b, sum, elements[1]),
                                   elements[2], elements.back());
      });
}

//===----------------------------------------------------------------------===//
// Pools
//===----------------------------------------------------------------------===//

static Value lowerPool(LinalgBuilder &b, PoolOp op, PoolOp::Adaptor adaptor) {
  DimRule rule = *op.getDimRule();
  QTensorType type = op.getType(), inputType = op.getInput().getType();
  bool isMax = op.getKind() == PoolKind::Max;
  double padding = getStoredZero(inputType);
  double first =
      getStoredZero(type) -
      padding * static_cast<double>(ShapedType::getNumElements(op.getWindow()));
  if (isMax)
    first = padding = getLeastStored(type);

  // As in linalg's own pools, an unread operand gives the window's size.
  Value window = tensor::EmptyOp::create(b, op.getWindow(), b.getI8Type());
  AffineMap windowMap = AffineMap::getMinorIdentityMap(
      rule.getNumLoops(), op.getWindow().size(), b.getContext());
  Value input = emitPadded(b, adaptor.getInput(), rule, padding);
  return b.emitGeneric(
      {input, window}, {rule.getIndexingMap(0, b.getContext()), windowMap},
      emitFilledResult(b, first), [&](ValueRange elements) -> Value {
        Value x = elements[0], soFar = elements[2];
        if (isMax)
          return b.emitMax(type, soFar, x);
        if (!type.hasCodes())
          return arith::AddFOp::create(b, soFar, x);
        return arith::AddIOp::create(
            b, soFar, b.emitCodeCast(x, inputType, soFar.getType()));
      });
}

static Value lowerReduce(LinalgBuilder &b, ReduceOp op,
                         ReduceOp::Adaptor adaptor) {
  QTensorType type = op.getType();
  bool isMax = op.getKind() == PoolKind::Max;
  // The back ends reassociate a sum in the one way that the op describes.
  auto order = op.hasPartialSums() ? arith::FastMathFlags::reassoc
                                   : arith::FastMathFlags::none;
  return b.emitGeneric(
      adaptor.getInput(), op.getDimRule()->getIndexingMaps(b.getContext()),
      emitFilledResult(b, isMax ? getLeastStored(type) : getStoredZero(type)),
      [&](ValueRange elements) -> Value {
        Value x = elements[0], soFar = elements[1];
        if (isMax)
          return b.emitMax(type, soFar, x);
        if (!type.hasCodes())
          return arith::AddFOp::create(b, soFar, x, order);
        return arith::AddIOp::create(
            b, soFar, b.emitCount(x, op.getInput().getType(), soFar.getType()));
      });
}

void qtensor::populateReductionPatterns(const TypeConverter &converter,
                                        RewritePatternSet &patterns) {
  patterns.add<LowerOp<ConvOp, lowerContraction<ConvOp>>,
               LowerOp<ContractOp, lowerContraction<ContractOp>>,
               LowerOp<ContractBlocksOp, lowerContractBlocks>,
               LowerOp<PoolOp, lowerPool>, LowerOp<ReduceOp, lowerReduce>>(
      converter, patterns.getContext());
}
