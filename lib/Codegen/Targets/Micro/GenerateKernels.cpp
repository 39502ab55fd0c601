//===- GenerateKernels.cpp - Kernels for one small core -------------------===//

#include "../../Tiles/SerialKernel.h"
#include "NestEmitter.h"
#include "qtensor/Codegen/Targets/Micro/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_GENERATEMICROKERNELSPASS
#include "qtensor/Codegen/Targets/Micro/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Checks for what firmware cannot have.
static LogicalResult verifyFitsFirmware(ModuleOp module) {
  WalkResult walked = module.walk([](Operation *op) -> WalkResult {
    if (auto schedule = dyn_cast<exec::ScheduleOp>(op);
        schedule &&
        (!schedule.getArenaBytes() || !schedule.getSymbols().empty()))
      return op->emitOpError("needs static sizes and offsets; run "
                             "qtensor-plan-static-arena first");
    if (auto launch = dyn_cast<exec::LaunchOp>(op);
        launch && launch.getBlockRows())
      return op->emitOpError("cannot work by rows in firmware");
    if (llvm::any_of(op->getResultTypes(), [](Type type) {
          return isa<FloatType>(getElementTypeOrSelf(type));
        }))
      return emitError(op->getLoc(), "this needs float, which firmware lacks");
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

static void generateMicroKernel(KernelRewriter &kernel,
                                const MicroTarget &target) {
  IndexBuilder &b = kernel.getBuilder();
  b.promiseNoOverflow();
  if (kernel.getSerialLoop())
    return emitSerialKernel(kernel,
                            [&](Size count, function_ref<void(Value)> body) {
                              b.loop(b.size(0), b.size(count), body);
                            });
  for (auto [index, nest] : llvm::enumerate(kernel.getNests()))
    emitMicroNest(kernel, nest, target,
                  index == 0 && kernel.getLaunch().getBackward());
}

/// Has `kernel` take, in place of each buffer of bytes, its views of that. So a
/// constant can keep its own type, whatever the order of bytes.
static void passViews(func::FuncOp kernel, exec::LaunchOp launch) {
  unsigned numBuffers = kernel.getNumArguments();
  llvm::MapVector<std::pair<unsigned, Type>, Value> arguments;
  SmallVector<Value> buffers;
  kernel.walk([&](memref::ViewOp view) {
    auto bytes = cast<BlockArgument>(view.getSource());
    Type element = view.getType().getElementType();
    Value &typed = arguments[{bytes.getArgNumber(), element}];
    if (!typed && !view->use_empty()) {
      int64_t count = view.getSource().getType().getNumElements();
      typed = kernel.front().addArgument(
          MemRefType::get({count / getByteWidth(element)}, element),
          view.getLoc());
      buffers.push_back(launch.getBuffers()[bytes.getArgNumber()]);
    }
    if (typed)
      view.replaceAllUsesWith(typed);
    view.erase();
  });
  kernel.front().eraseArguments(0, numBuffers);
  kernel.setType(FunctionType::get(kernel.getContext(),
                                   kernel.front().getArgumentTypes(), {}));
  // Every buffer but the caller's own starts on a word.
  for (auto [index, buffer] : llvm::enumerate(buffers))
    if (!isa<exec::InputOp, exec::OutputOp>(buffer.getDefiningOp()))
      kernel.setArgAttr(index, LLVM::LLVMDialect::getAlignAttrName(),
                        Builder(kernel).getI64IntegerAttr(4));
  kernel.setPrivate();
  launch.getBuffersMutable().assign(buffers);
}

namespace {
struct GenerateMicroKernels final
    : qtensor::impl::GenerateMicroKernelsPassBase<GenerateMicroKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const MicroTarget *machine = MicroTarget::lookUp(target, module.getLoc());
    auto generate = [&](KernelRewriter &kernel) {
      generateMicroKernel(kernel, *machine);
    };
    if (!machine || failed(verifyFitsFirmware(module)) ||
        failed(KernelRewriter::rewriteAll(module, *machine,
                                          /*hasStaticBuffers=*/true, generate)))
      return signalPassFailure();
    SymbolTable kernels(module);
    module.walk([&](exec::LaunchOp launch) {
      passViews(kernels.lookup<func::FuncOp>(launch.getKernelName()), launch);
    });
  }
};
} // namespace
