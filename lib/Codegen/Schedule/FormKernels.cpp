//===- FormKernels.cpp - Split a function into kernels over buffers -------===//

#include "../SerialLoop.h"
#include "../Subset/Subset.h"
#include "KernelContents.h"
#include "Placer.h"
#include "StateUpdate.h"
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
  /// `numKernels` counts those of all entries.
  ScheduleBuilder(func::FuncOp function, const SymbolicShapes &shapes,
                  const StateLayouts &states, const Target &target,
                  unsigned &numKernels)
      : function(function), shapes(shapes),
        builder(function.getLoc(), function),
        placer(function, shapes, states, target, builder,
               [this]() -> KernelBuilder & { return startKernel(); }),
        numKernels(numKernels) {}

  void run();

private:
  KernelBuilder &startKernel();

  void emitGeneric(GenericOp op);
  Value cloneInto(KernelBuilder &kernel, GenericOp op, const Sources &sources);
  void emitCopies(MutableArrayRef<OpOperand> tensors,
                  function_ref<Placement(OpOperand &)> getDestination,
                  bool overwritesState = false);
  void emitConcat(tensor::ConcatOp concat);
  void emitReturn(func::ReturnOp end);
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
  unsigned &numKernels;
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

static bool isSameMemory(Placement lhs, Placement rhs) {
  return lhs.buffer == rhs.buffer && isSameMemory(lhs.view, rhs.view);
}

/// Copies those of `tensors` that are not in place already, with many to a
/// kernel.
void ScheduleBuilder::emitCopies(
    MutableArrayRef<OpOperand> tensors,
    function_ref<Placement(OpOperand &)> getDestination, bool overwritesState) {
  // A longer kernel is slow to compile, and may have more buffers than a GPU's
  // can take.
  constexpr size_t kMaxCopies = 256;
  SmallVector<OpOperand *> misplaced;
  for (OpOperand &use : tensors)
    if (!isSameMemory(placer.getPlacement(use.get()), getDestination(use)))
      misplaced.push_back(&use);
  for (auto [index, use] : llvm::enumerate(misplaced)) {
    if (index % kMaxCopies == 0)
      startKernel();
    if (overwritesState)
      lastKernel->markOverwriting();
    lastKernel->copy(placer.getPlacement(use->get()), getDestination(*use),
                     getElementTypeOrSelf(use->get()));
  }
}

void ScheduleBuilder::emitConcat(tensor::ConcatOp concat) {
  auto toPart = [&](OpOperand &part) { return placer.getPart(part); };
  emitCopies(concat->getOpOperands(), toPart, placer.overwritesState(concat));
}

/// The last launch gives states the next values that were computed aside. By
/// then nothing needs their current ones, and all checks have been made.
void ScheduleBuilder::emitReturn(func::ReturnOp end) {
  auto isState = [&](OpOperand &result) {
    return getStateWritten(function, result.getOperandNumber());
  };
  auto getOutput = [&](OpOperand &result) {
    return placer.getOutput(result.getOperandNumber());
  };
  SmallVector<OpOperand *> aside;
  DenseSet<Value> overwritten;
  for (OpOperand &result : end->getOpOperands()) {
    if (isState(result) &&
        !isSameMemory(placer.getPlacement(result.get()), getOutput(result))) {
      aside.push_back(&result);
      overwritten.insert(getOutput(result).buffer);
    }
  }
  // A next value that is a view of one of those states must be saved first.
  DenseMap<OpOperand *, Placement> sources;
  for (OpOperand *result : aside) {
    Placement source = placer.getPlacement(result->get());
    sources[result] = overwritten.contains(source.buffer)
                          ? placer.allocateLike(result->get())
                          : source;
  }
  emitCopies(end->getOpOperands(), [&](OpOperand &result) {
    return sources.lookup_or(&result, getOutput(result));
  });
  if (aside.empty())
    return;
  startKernel().markOverwriting();
  for (OpOperand *result : aside)
    lastKernel->copy(sources[result], getOutput(*result),
                     getElementTypeOrSelf(result->get()));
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
  if (placer.overwritesState(loop))
    kernel.markOverwriting();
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
        .Case([&](tensor::ConcatOp concat) { emitConcat(concat); })
        .Case([&](tensor::PadOp pad) {
          emitCopies(pad.getSourceMutable(), toPart);
          emitBorder(pad);
        })
        .Case([&](func::ReturnOp end) { emitReturn(end); });
  }
}

void ScheduleBuilder::run() {
  schedule = exec::ScheduleOp::create(
      builder, function.getSymNameAttr(),
      function->getAttrOfType<StringAttr>(kInputTreeAttrName),
      function->getAttrOfType<StringAttr>(kResultTreeAttrName),
      function->getAttrOfType<DictionaryAttr>(kLeastSizesAttrName),
      /*arena_bytes=*/nullptr);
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
    SmallVector<func::FuncOp> entries = getEntryFunctions(module);
    const Target *machine = Target::lookUp(target, module.getLoc());
    if (entries.empty() || !machine)
      return signalPassFailure();
    SmallVector<SymbolicShapes> shapes;
    for (func::FuncOp entry : entries) {
      FailureOr<SymbolicShapes> own = checkSubset(entry);
      if (failed(own))
        return signalPassFailure();
      shapes.push_back(std::move(*own));
    }
    FailureOr<StateLayouts> states =
        StateLayouts::choose(entries, shapes, *machine);
    if (failed(states))
      return signalPassFailure();
    unsigned numKernels = 0;
    for (auto [entry, own] : llvm::zip_equal(entries, shapes))
      ScheduleBuilder(entry, own, *states, *machine, numKernels).run();
    for (func::FuncOp entry : entries)
      entry.erase();
  }
};
} // namespace
