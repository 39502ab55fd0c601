//===- FormKernels.cpp - Split a function into kernels over buffers -------===//

#include "../SerialLoop.h"
#include "../Subset/Subset.h"
#include "KernelContents.h"
#include "Placer.h"
#include "qtensor/Codegen/Passes.h"
#include "qtensor/Support/EntryFunction.h"
#include "qtensor/Support/LinalgConventions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_FORMKERNELSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

using linalg::GenericOp;

namespace {

/// Outlines kernels and launches them in order, on the buffers of a `Placer`.
class ScheduleBuilder {
public:
  ScheduleBuilder(func::FuncOp function, const SymbolicShapes &shapes,
                  const Target &target)
      : function(function), shapes(shapes),
        builder(function.getLoc(), function),
        placer(function, shapes, target, builder,
               [this]() -> KernelBuilder & { return startKernel(); }) {}

  void run();

private:
  KernelBuilder &startKernel();

  void emitGeneric(GenericOp op);
  Value cloneInto(KernelBuilder &kernel, GenericOp op, const Sources &sources);
  void emitCopies(MutableArrayRef<OpOperand> tensors,
                  function_ref<Placement(OpOperand &)> getDestination);
  void emitBorder(tensor::PadOp pad);
  void emitSerialLoop(scf::ForOp loop);
  void emitLoop(scf::WhileOp loop);
  void emitBlock(Block &block);

  func::FuncOp function;
  const SymbolicShapes &shapes;
  ImplicitLocOpBuilder builder;
  Placer placer;
  exec::ScheduleOp schedule;
  std::optional<KernelBuilder> lastKernel;
  unsigned numKernels = 0;
};

} // namespace

KernelBuilder &ScheduleBuilder::startKernel() {
  return lastKernel.emplace(schedule, builder.getBlock(), builder.getLoc(),
                            "kernel_" + std::to_string(numKernels++));
}

Value ScheduleBuilder::cloneInto(KernelBuilder &kernel, GenericOp op,
                                 const Sources &sources) {
  SmallVector<Value> operands;
  for (OpOperand &use : op->getOpOperands()) {
    Value value = use.get();
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type)
      value = kernel.cloneConstant(value);
    else if (isComputedInUser(use))
      value = cloneInto(kernel, value.getDefiningOp<GenericOp>(), sources);
    else if (isLoaded(use))
      value = kernel.load(sources.at(&use), type);
    else
      value = kernel.createEmpty(type, shapes.getSizes(value));
    operands.push_back(value);
  }
  IRMapping gathered;
  for (auto gather : op.getBody()->getOps<tensor::ExtractOp>())
    gathered.map(gather.getTensor(),
                 kernel.load(sources.at(&gather.getTensorMutable()),
                             gather.getTensor().getType()));
  visitUsedValuesDefinedAbove(op.getRegion(), [&](OpOperand *use) {
    if (use->get().getType().isIndex() &&
        !matchPattern(use->get(), m_Constant()))
      gathered.map(use->get(), kernel.createSize(*shapes.resolve(use->get())));
  });
  return kernel.clone(op, operands, gathered);
}

void ScheduleBuilder::emitGeneric(GenericOp op) {
  Value result = op.getResult(0);
  if (llvm::none_of(result.getUses(), isLoaded) || isStridedView(op))
    return;
  // A kernel's time is that of its reduction, and is reported under its name.
  for (OpOperand *input : op.getDpsInputOperands())
    if (isComputedInUser(*input))
      builder.setLoc(input->get().getLoc());
  Sources sources;
  placer.placeSources(op, sources);
  Placement destination = placer.getPlacement(result);
  KernelBuilder &kernel = startKernel();
  kernel.store(cloneInto(kernel, op, sources), destination);
}

/// Copies, in one kernel, those of `tensors` that are not in place already.
void ScheduleBuilder::emitCopies(
    MutableArrayRef<OpOperand> tensors,
    function_ref<Placement(OpOperand &)> getDestination) {
  auto isSameMemory = [](Placement lhs, Placement rhs) {
    // Reshaping a view to its own sizes drops the strides that do not matter.
    ArrayRef<Size> sizes = lhs.view.getSizes();
    return lhs.buffer == rhs.buffer &&
           lhs.view.reshape(sizes) == rhs.view.reshape(sizes);
  };
  SmallVector<OpOperand *> misplaced;
  for (OpOperand &use : tensors)
    if (!isSameMemory(placer.getPlacement(use.get()), getDestination(use)))
      misplaced.push_back(&use);
  if (!misplaced.empty())
    startKernel();
  for (OpOperand *use : misplaced)
    lastKernel->copy(placer.getPlacement(use->get()), getDestination(*use),
                     getElementTypeOrSelf(use->get()));
}

/// The arena reuses memory, so a border is refilled on every run. That joins
/// the kernel before, which saves a barrier.
void ScheduleBuilder::emitBorder(tensor::PadOp pad) {
  Placement rest = placer.getPlacement(pad);
  KernelBuilder &kernel = lastKernel ? *lastKernel : startKernel();
  for (auto [axis, low, high] :
       llvm::enumerate(pad.getStaticLow(), pad.getStaticHigh())) {
    if (low == 0 && high == 0)
      continue;
    auto cut = [&](Size start, Size count) {
      SmallVector<Size> starts(pad.getResultType().getRank(), 0);
      SmallVector<Size> sizes(rest.view.getSizes());
      starts[axis] = start;
      sizes[axis] = count;
      return Placement{rest.buffer, rest.view.slice(starts, sizes)};
    };
    Size inner = shapes.getSizes(pad.getSource())[axis];
    if (low != 0)
      kernel.fill(cut(0, low), pad.getConstantPaddingValue());
    if (high != 0)
      kernel.fill(cut(inner + low, high), pad.getConstantPaddingValue());
    rest = cut(low, inner);
  }
}

/// The loop works in the memory of its result, which starts as its first
/// tensor.
void ScheduleBuilder::emitSerialLoop(scf::ForOp loop) {
  OpOperand &first = loop.getInitArgsMutable()[0];
  Placement destination = placer.getPlacement(loop.getResult(0));
  if (!first.get().getDefiningOp<tensor::EmptyOp>())
    emitCopies(first, [&](OpOperand &) { return destination; });
  SetVector<Value> captured = getCapturedValues(loop);
  for (Value value : captured)
    if (isa<RankedTensorType>(value.getType()))
      placer.getPlacement(value);

  KernelBuilder &kernel = startKernel();
  IRMapping mapping;
  for (Value value : captured) {
    if (auto type = dyn_cast<RankedTensorType>(value.getType()))
      mapping.map(value, kernel.load(placer.getPlacement(value), type));
    else if (!matchPattern(value, m_Constant()))
      mapping.map(value, kernel.createSize(*shapes.resolve(value)));
  }
  Value start =
      kernel.load(destination, cast<RankedTensorType>(first.get().getType()));
  if (!mapping.contains(first.get()))
    mapping.map(first.get(), start);
  Value result = kernel.clone(loop, mapping);
  result.getDefiningOp()->setOperand(first.getOperandNumber(), start);
  kernel.store(result, destination);
  // Nothing may join this kernel.
  lastKernel.reset();
}

/// Each carried tensor has one buffer, which the end of a round copies to.
void ScheduleBuilder::emitLoop(scf::WhileOp loop) {
  SmallVector<Placement> state = placer.placeCarried(loop);
  auto toState = [&](OpOperand &use) { return state[use.getOperandNumber()]; };
  emitCopies(loop->getOpOperands(), toState);
  // Placing a tensor may copy it, which must happen even if no round does.
  visitUsedValuesDefinedAbove(loop.getAfter(), [&](OpOperand *use) {
    if (Sources unused; isComputedInUser(*use))
      placer.placeSources(use->get().getDefiningOp<GenericOp>(), unused);
    else if (isa<RankedTensorType>(use->get().getType()) && isLoaded(*use))
      placer.getPlacement(use->get());
  });

  auto repeat = exec::LoopOp::create(builder, state.front().buffer);
  builder.setInsertionPointToEnd(&repeat.getRegion().emplaceBlock());
  lastKernel.reset();
  emitBlock(*loop.getAfterBody());
  // A next value that is a view of a carried one must be saved from the copies.
  MutableArrayRef<OpOperand> next = loop.getYieldOp()->getOpOperands();
  SmallVector<Placement> sources;
  for (OpOperand &use : next) {
    Placement source = placer.getPlacement(use.get());
    sources.push_back(source);
    if (source != toState(use) && llvm::any_of(state, [&](Placement carried) {
          return carried.buffer == source.buffer;
        })) {
      sources.back() = placer.allocateLike(use.get());
      startKernel().copy(source, sources.back(),
                         getElementTypeOrSelf(use.get()));
    }
  }
  startKernel();
  for (auto [use, source] : llvm::zip_equal(next, sources))
    if (source != toState(use) || use.getOperandNumber() == 0)
      lastKernel->copy(source, toState(use), getElementTypeOrSelf(use.get()));
  builder.setInsertionPointAfter(repeat);
  lastKernel.reset();
}

void ScheduleBuilder::emitBlock(Block &block) {
  auto toPart = [&](OpOperand &part) { return placer.getPart(part); };
  for (Operation &op : block) {
    builder.setLoc(op.getLoc());
    TypeSwitch<Operation *>(&op)
        .Case([&](GenericOp generic) { emitGeneric(generic); })
        .Case([&](scf::ForOp loop) { emitSerialLoop(loop); })
        .Case([&](scf::WhileOp loop) { emitLoop(loop); })
        .Case([&](tensor::ConcatOp) { emitCopies(op.getOpOperands(), toPart); })
        .Case([&](tensor::PadOp pad) {
          emitCopies(pad.getSourceMutable(), toPart);
          emitBorder(pad);
        })
        .Case([&](func::ReturnOp) {
          emitCopies(op.getOpOperands(), [&](OpOperand &result) {
            return placer.getOutput(result.getOperandNumber());
          });
        });
  }
}

void ScheduleBuilder::run() {
  schedule = exec::ScheduleOp::create(
      builder, function->getAttrOfType<StringAttr>(kInputTreeAttrName),
      function->getAttrOfType<StringAttr>(kResultTreeAttrName),
      function->getAttrOfType<DictionaryAttr>(kLeastSizesAttrName));
  builder.setInsertionPointToEnd(&schedule.getRegion().emplaceBlock());
  placer.declareSignature();
  emitBlock(function.front());
  for (unsigned result : llvm::seq(function.getNumResults()))
    if (auto message =
            function.getResultAttrOfType<StringAttr>(result, kFailureAttrName))
      exec::FailIfOp::create(builder, placer.getOutput(result).buffer, message);
}

namespace {
struct FormKernels final : qtensor::impl::FormKernelsPassBase<FormKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp function = getEntryFunction(module);
    const Target *machine = Target::lookUp(target, module.getLoc());
    if (!function || !machine)
      return signalPassFailure();
    FailureOr<SymbolicShapes> shapes = checkSubset(function);
    if (failed(shapes))
      return signalPassFailure();
    ScheduleBuilder(function, *shapes, *machine).run();
    function.erase();
  }
};
} // namespace
