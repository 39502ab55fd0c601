//===- KernelLoops.cpp - The loop nests of one kernel ---------------------===//

#include "KernelLoops.h"

#include "../SerialLoop.h"
#include "../Subset/Subset.h"

using namespace mlir;
using namespace mlir::qtensor;

scf::ForOp qtensor::findSerialLoop(func::FuncOp kernel) {
  auto loops = kernel.front().getOps<scf::ForOp>();
  return loops.empty() ? nullptr : *loops.begin();
}

/// Checks that `loop` is all that its kernel does.
static LogicalResult verifySerialKernel(scf::ForOp loop,
                                        exec::LaunchOp launch) {
  if (failed(verifySerialLoop(loop)))
    return failure();
  auto isGiven = [](Value value) {
    return isa_and_present<exec::LoadOp, exec::SizeOp>(value.getDefiningOp()) ||
           (value.getType().isIntOrIndexOrFloat() &&
            matchPattern(value, m_Constant()));
  };
  auto stores = loop->getBlock()->getOps<exec::StoreOp>();
  if (launch.getBlockRows() || !llvm::hasSingleElement(stores) ||
      !loop->hasOneUse() || *loop->user_begin() != *stores.begin() ||
      !llvm::all_of(getCapturedValues(loop), isGiven))
    return loop.emitOpError("must compute the one store of its kernel, from "
                            "loads, sizes and constants");
  return success();
}

LogicalResult qtensor::verifyKernel(func::FuncOp kernel,
                                    exec::LaunchOp launch) {
  if (!kernel || !kernel.getBody().hasOneBlock() ||
      !llvm::equal(kernel.getArgumentTypes(), launch.getBuffers().getTypes()) ||
      kernel.getOps<exec::StoreOp>().empty())
    return launch.emitOpError("must be the only launch of a kernel that takes "
                              "its buffers, and stores tensors to them");
  auto byRows = [&](exec::StoreOp store) {
    return store.getRowAxes().has_value() == launch.getBlockRows().has_value();
  };
  if (!llvm::all_of(kernel.getOps<exec::StoreOp>(), byRows) ||
      (!launch.getBlockRows() && !kernel.getOps<exec::ScratchOp>().empty()))
    return launch.emitOpError("must have block_rows if its kernel has row_axes "
                              "or scratch, and only then");
  scf::ForOp loop = findSerialLoop(kernel);
  return loop ? verifySerialKernel(loop, launch) : success();
}

static void defineBlock(KernelLoops &loops, exec::StoreOp store,
                        int64_t blockRows, ArrayRef<Symbol> taken) {
  auto addSymbol = [&](std::string name, int64_t bound) {
    while (llvm::any_of(taken,
                        [&](Symbol other) { return other.getName() == name; }))
      name += '_';
    return Size(Symbol::getChecked([&] { return store.emitError(); },
                                   StringAttr::get(store.getContext(), name),
                                   std::max<int64_t>(bound, 1)));
  };
  ArrayRef<int64_t> axes = store.getRowAxesAttr();
  for (auto [index, axis] : llvm::enumerate(axes)) {
    Size size = loops.rowSizes.emplace_back(store.getView().getSizes()[axis]);
    loops.block.push_back(
        {addSymbol("row" + std::to_string(index), size.getUpperBound()),
         /*count=*/1});
  }
  if (axes.empty())
    return;
  int64_t rows = std::min(blockRows, loops.rowSizes.back().getUpperBound());
  loops.block.back().count =
      loops.rowSizes.back().divide(rows) ? rows : addSymbol("rows", rows);
}

FailureOr<KernelLoops> KernelLoops::build(func::FuncOp kernel,
                                          exec::LaunchOp launch,
                                          ArrayRef<Symbol> symbols) {
  if (failed(verifyKernel(kernel, launch)))
    return failure();
  KernelLoops loops;
  if (findSerialLoop(kernel))
    return loops;
  auto stores = kernel.getOps<exec::StoreOp>();
  if (std::optional<int64_t> rows = launch.getBlockRows())
    defineBlock(loops, *stores.begin(), *rows, symbols);
  for (exec::StoreOp store : stores) {
    FailureOr<LoopNest> nest =
        LoopNest::build(store, launch.getBuffers(), loops.block);
    if (failed(nest))
      return failure();
    loops.nests.push_back(std::move(*nest));
  }
  return loops;
}
