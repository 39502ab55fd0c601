//===- CountWork.cpp - The products and bytes of each launch --------------===//

#include "../Plan/KernelLoops.h"
#include "qtensor/Codegen/Passes.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_COUNTWORKPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static LogicalResult countWork(func::FuncOp kernel, exec::LaunchOp launch) {
  SmallVector<Size> integerProducts, floatProducts, bytes;
  auto addBytes = [&](Value buffer, exec::ViewAttr view) {
    auto argument = dyn_cast<BlockArgument>(buffer);
    if (argument && !launch.getBuffers()[argument.getArgNumber()]
                         .getDefiningOp<exec::ConstantOp>())
      addToSum(bytes, getProduct(view.getSizes()) *
                          getByteWidth(view.getStorageType()));
  };
  for (exec::LoadOp load : kernel.getOps<exec::LoadOp>())
    addBytes(load.getBuffer(), load.getView());
  for (exec::StoreOp store : kernel.getOps<exec::StoreOp>()) {
    addBytes(store.getBuffer(), store.getView());
    if (findSerialLoop(kernel))
      continue;
    FailureOr<LoopNest> nest = LoopNest::describe(store, launch.getBuffers());
    if (failed(nest))
      return failure();
    // The products are integers if any factor is, even where floats add them.
    SmallVector<unsigned> factors = nest->getStepAccesses();
    if (!factors.empty() && nest->value.findReduction()->findNested())
      factors.truncate(2);
    bool hasIntegers = llvm::any_of(factors, [&](unsigned factor) {
      return nest->accesses[factor].elementType.isInteger();
    });
    if (factors.size() == 2)
      addToSum(hasIntegers ? integerProducts : floatProducts,
               getProduct(nest->sizes));
  }
  launch.setWorkAttr(exec::WorkAttr::get(launch.getContext(), integerProducts,
                                         floatProducts, bytes));
  return success();
}

namespace {
struct CountWork final : qtensor::impl::CountWorkPassBase<CountWork> {
  void runOnOperation() override {
    SmallVector<exec::ScheduleOp> schedules =
        exec::getSchedules(getOperation());
    if (schedules.empty())
      return signalPassFailure();
    SymbolTable kernels(getOperation());
    for (exec::ScheduleOp schedule : schedules) {
      for (exec::LaunchOp launch : schedule.getLaunches()) {
        auto kernel = kernels.lookup<func::FuncOp>(launch.getKernelName());
        if (failed(verifyKernel(kernel, launch)) ||
            failed(countWork(kernel, launch)))
          return signalPassFailure();
      }
    }
  }
};
} // namespace
