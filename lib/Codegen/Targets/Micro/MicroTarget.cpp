//===- MicroTarget.cpp - What all small cores have in common --------------===//

#include "MicroTarget.h"

#include "MicroTile.h"
#include "qtensor/Codegen/Targets/Micro/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qtensor;

const MicroTarget *MicroTarget::lookUp(StringRef name, Location loc) {
  const Target *target = Target::lookUp(name, loc);
  if (target && target->isFirmware())
    return static_cast<const MicroTarget *>(target);
  if (target)
    emitError(loc) << target->name << " is no target for firmware";
  return nullptr;
}

SmallVector<Value> MicroTarget::emitFactors(ImplicitLocOpBuilder &builder,
                                            Value codes,
                                            bool isUnsigned) const {
  return {convertScalarToDtype(builder, builder.getLoc(), codes,
                               builder.getI32Type(), isUnsigned)};
}

Value MicroTarget::emitDot(ImplicitLocOpBuilder &builder,
                           ValueRange activations, ValueRange weights,
                           Value sum) const {
  return arith::AddIOp::create(
      builder, sum,
      arith::MulIOp::create(builder, activations.front(), weights.front()));
}

llvm::Expected<double> MicroTarget::chooseTile(const LoopNest &nest,
                                               ContractionPlan &plan,
                                               bool) const {
  if (!nest.getTripCount(nest.getParallelLoops()).isStatic())
    return llvm::createStringError("it has a size that is chosen at run time");
  auto tiles = listDotTiles(nest, plan, core);
  auto count = [&](std::pair<int64_t, int64_t> tile) {
    std::tie(plan.tileRows, plan.tileColumns) = tile;
    return countInstructions(nest, plan, *this);
  };
  // Another entry's packing is kept, which saves flash.
  return count(*std::ranges::min_element(tiles, {}, [&](auto tile) {
    return std::pair(tile.second != plan.packedColumns, count(tile));
  }));
}

bool MicroTarget::canFollow(const LoopNest &nest,
                            const ContractionPlan &plan) const {
  return plan.unit == plan.instruction->depth &&
         nest.getTripCount(nest.getParallelLoops()).isStatic() &&
         llvm::is_contained(listDotTiles(nest, plan, core),
                            std::pair(plan.tileRows, plan.tileColumns));
}

void MicroTarget::buildKernels(OpPassManager &pm) const {
  pm.addPass(createPlanStaticArenaPass({name.str()}));
  pm.addPass(createGenerateMicroKernelsPass({name.str()}));
  pm.addNestedPass<func::FuncOp>(createCSEPass());
  pm.addPass(func::createDuplicateFunctionEliminationPass());
}
