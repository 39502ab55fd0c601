//===- KernelContents.cpp - What goes into a kernel -----------------------===//

#include "KernelContents.h"

#include "../Plan/Contraction.h"
#include "../SerialLoop.h"
#include "qtensor/Support/TypedArray.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

using linalg::GenericOp;

bool qtensor::isComputedInUser(OpOperand &use) {
  auto producer = use.get().getDefiningOp<GenericOp>();
  auto user = dyn_cast<GenericOp>(use.getOwner());
  if (!producer || !user)
    return false;
  // A fill or a broadcast gives a reduction its first value.
  if (user.isDpsInit(&use))
    return producer.getNumReductionLoops() == 0 &&
           llvm::hasSingleElement(*producer.getBody());
  // An elementwise op is the epilogue of the first reduction that it reads.
  auto isSoleUseOfReduction = [&](OpOperand *input) {
    auto reduction = input->get().getDefiningOp<GenericOp>();
    if (!reduction || reduction.getNumReductionLoops() == 0 ||
        !input->get().hasOneUse() || reduction->getBlock() != user->getBlock())
      return false;
    return readsEachElementOnce(user, input);
  };
  SmallVector<OpOperand *> inputs = user.getDpsInputOperands();
  auto *first = llvm::find_if(inputs, isSoleUseOfReduction);
  return user.getNumReductionLoops() == 0 && first != inputs.end() &&
         *first == &use;
}

bool qtensor::isStridedView(Operation *op) {
  return matchTranspose(op) && !isComputedInUser(op->getOpOperand(0)) &&
         !matchPattern(op->getOperand(0), m_Constant());
}

bool qtensor::isLoaded(OpOperand &use) {
  if (auto generic = dyn_cast<GenericOp>(use.getOwner()))
    return generic.payloadUsesValueFromOperand(&use) && !isComputedInUser(use);
  return !isa<tensor::DimOp>(use.getOwner());
}

/// Kernels link to no library, which could also give other bits on each
/// machine.
static bool needsMathLibrary(Operation &op) {
  using namespace math;
  return isa<arith::RemFOp>(op) ||
         (isa_and_present<MathDialect>(op.getDialect()) &&
          !isa<AbsFOp, AbsIOp, CeilOp, CopySignOp, CountLeadingZerosOp,
               CountTrailingZerosOp, CtPopOp, FloorOp, FmaOp, IsFiniteOp,
               IsInfOp, IsNaNOp, IsNormalOp, RoundEvenOp, math::RoundOp,
               RsqrtOp, SqrtOp, TruncOp>(op));
}

/// Checks the body of `op`, and the `scalars` that it takes from outside.
static LogicalResult verifyScalarCode(Operation *op, ValueRange scalars,
                                      const SymbolicShapes &shapes) {
  WalkResult walked = op->walk([&](Operation *scalar) -> WalkResult {
    if (!needsMathLibrary(*scalar))
      return success();
    return emitError(isa<UnknownLoc>(scalar->getLoc()) ? op->getLoc()
                                                       : scalar->getLoc())
           << "'" << scalar->getName()
           << "' op needs a math library, which kernels do not have; "
              "qtensor.apply needs none";
  });
  if (walked.wasInterrupted())
    return failure();
  if (!llvm::all_of(scalars, [&](Value scalar) {
        return scalar.getType().isIndex()
                   ? shapes.resolve(scalar).has_value()
                   : scalar.getType().isIntOrFloat() &&
                         matchPattern(scalar, m_Constant());
      }))
    return op->emitOpError("may only use scalars that are constants or sizes");
  return success();
}

LogicalResult qtensor::verifySupported(Block &block,
                                       const SymbolicShapes &shapes) {
  for (Operation &op : block) {
    if (auto loop = dyn_cast<scf::WhileOp>(op);
        loop && failed(verifySupported(*loop.getAfterBody(), shapes)))
      return failure();
    Attribute value;
    if (matchPattern(&op, m_Constant(&value)) && isa<ElementsAttr>(value) &&
        failed(TypedArray::verifyAttr(cast<ElementsAttr>(value),
                                      [&] { return op.emitOpError(); })))
      return failure();
    SetVector<Value> scalars;
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      if (failed(verifySerialLoop(loop)))
        return failure();
      scalars = getCapturedValues(loop);
      scalars.remove_if(
          [](Value value) { return isa<RankedTensorType>(value.getType()); });
    } else if (auto generic = dyn_cast<GenericOp>(op)) {
      getUsedValuesDefinedAbove(generic.getRegion(), scalars);
      for (auto gather : generic.getBody()->getOps<tensor::ExtractOp>())
        scalars.remove(gather.getTensor());
      for (Value input : generic.getInputs())
        if (!isa<RankedTensorType>(input.getType()))
          scalars.insert(input);
    } else {
      continue;
    }
    if (failed(verifyScalarCode(&op, scalars.getArrayRef(), shapes)))
      return failure();
  }
  return success();
}
