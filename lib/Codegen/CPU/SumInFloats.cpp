//===- SumInFloats.cpp - Depthwise sums on fused multiply-adds ------------===//

#include "../Plan/Contraction.h"
#include "../Plan/IntegerProduct.h"
#include "CPUTarget.h"
#include "qtensor/Codegen/Passes.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_SUMINFLOATSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

using linalg::GenericOp;

namespace {
/// The first value of a sum: a constant, and how the result's indices read it.
struct Bias {
  NDArray values;
  AffineMap map;

  static std::optional<Bias> match(GenericOp reduction);
};
} // namespace

std::optional<Bias> Bias::match(GenericOp reduction) {
  auto fill = reduction.getOutputs().front().getDefiningOp<GenericOp>();
  if (!fill || fill.getNumResults() != 1 ||
      !fill.getIndexingMapsArray().back().isIdentity())
    return std::nullopt;
  Value first = fill.getBody()->getTerminator()->getOperand(0);
  if (std::optional<int64_t> scalar = getConstantIntValue(first))
    return Bias{NDArray({}, static_cast<double>(*scalar)),
                AffineMap::get(fill.getNumLoops(), 0, fill.getContext())};
  auto argument = dyn_cast<BlockArgument>(first);
  if (!argument || argument.getOwner() != fill.getBody())
    return std::nullopt;
  OpOperand *input = fill.getMatchingOpOperand(argument);
  ElementsAttr values;
  if (!matchPattern(input->get(), m_Constant(&values)))
    return std::nullopt;
  return Bias{NDArray::fromAttr(values), fill.getMatchingIndexingMap(input)};
}

/// Returns the conversion to f32 that is all that reads the result of `op`.
static arith::SIToFPOp findConversion(GenericOp op) {
  if (!op->hasOneUse())
    return {};
  OpOperand &use = *op->use_begin();
  auto user = dyn_cast<GenericOp>(use.getOwner());
  if (!user || !user.isDpsInput(&use) ||
      !user.getMatchingBlockArgument(&use).hasOneUse())
    return {};
  auto conversion = dyn_cast<arith::SIToFPOp>(
      *user.getMatchingBlockArgument(&use).user_begin());
  return conversion && conversion.getType().isF32() ? conversion : nullptr;
}

/// Whether `op` adds up unsigned bytes, its first input, times signed weights.
static bool multipliesBytes(GenericOp op) {
  std::optional<IntegerProduct> product = IntegerProduct::match(op);
  return product && !product->hasZeroPoint() &&
         product->factors[0].isUnsignedByte() &&
         !product->factors[1].isUnsigned && product->factors[1].bits < 32;
}

static Value emitFloatSum(GenericOp op, const TypedArray &weights,
                          const Bias &bias) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type f32 = b.getF32Type();
  auto constant = [&](const TypedArray &values) -> Value {
    return arith::ConstantOp::create(b, cast<TypedAttr>(values.toAttr()));
  };
  Value shape =
      op.getOutputs().front().getDefiningOp<GenericOp>().getOutputs()[0];
  Value empty = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), shape), f32);
  unsigned rank = bias.map.getNumDims();
  auto first = GenericOp::create(
      b, empty.getType(), constant(bias.values.narrow(f32)), empty,
      ArrayRef{bias.map, b.getMultiDimIdentityMap(rank)},
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [](OpBuilder &inner, Location loc, ValueRange elements) {
        linalg::YieldOp::create(inner, loc, elements[0]);
      });
  auto step = [&](OpBuilder &inner, Location loc, ValueRange elements) {
    Value code = arith::UIToFPOp::create(inner, loc, f32, elements[0]);
    Value sum = math::FmaOp::create(inner, loc, code, elements[1], elements[2]);
    linalg::YieldOp::create(inner, loc, sum);
  };
  return GenericOp::create(
             b, empty.getType(),
             ValueRange{op.getInputs()[0], constant(weights.convert(f32))},
             first.getResults(), op.getIndexingMapsArray(),
             op.getIteratorTypesArray(), step)
      .getResult(0);
}

static void sumInFloats(GenericOp op, const Target &target) {
  std::optional<Contraction> contraction =
      multipliesBytes(op) ? Contraction::match(op, target) : std::nullopt;
  ElementsAttr value;
  if (!contraction || contraction->instruction ||
      !matchPattern(op.getInputs()[1], m_Constant(&value)))
    return;
  arith::SIToFPOp conversion = findConversion(op);
  std::optional<Bias> bias = Bias::match(op);
  SmallVector<unsigned> summed;
  op.getReductionDims(summed);
  SmallVector<int64_t> taps = llvm::map_to_vector(
      summed, [&](unsigned loop) { return op.getStaticLoopRanges()[loop]; });
  if (!conversion || !bias || ShapedType::isDynamicShape(taps))
    return;
  TypedArray weights = TypedArray::fromAttr(value);
  constexpr double kExactInF32 = 1 << 24;
  if (bias->values.getMagnitude() +
          weights.getMagnitude() * UINT8_MAX *
              static_cast<double>(ShapedType::getNumElements(taps)) >
      kExactInF32)
    return;

  Value sums = conversion.getIn();
  sums.setType(conversion.getType());
  conversion.replaceAllUsesWith(sums);
  conversion.erase();
  op.getResult(0).replaceAllUsesWith(emitFloatSum(op, weights, *bias));
  Operation *oldFirst = op.getOutputs().front().getDefiningOp();
  op.erase();
  if (oldFirst->use_empty())
    oldFirst->erase();
}

namespace {
struct SumInFloats final : qtensor::impl::SumInFloatsPassBase<SumInFloats> {
  using Base::Base;

  void runOnOperation() override {
    const auto *machine =
        Target::lookUp<CPUTarget>(target, getOperation().getLoc());
    if (!machine)
      return signalPassFailure();
    if (machine->core.sumsInFloats)
      getOperation().walk([&](GenericOp op) { sumInFloats(op, *machine); });
  }
};
} // namespace
