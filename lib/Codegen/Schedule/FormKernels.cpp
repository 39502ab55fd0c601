//===- FormKernels.cpp - Split a function into kernels over buffers -------===//

#include "../SerialLoop.h"
#include "../Subset/Subset.h"
#include "KernelBuilder.h"
#include "KernelContents.h"
#include "Layouts.h"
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

using exec::ViewAttr;
using linalg::GenericOp;

namespace {

class ScheduleBuilder {
public:
  ScheduleBuilder(func::FuncOp function, const SymbolicShapes &shapes,
                  const Target &target)
      : function(function), shapes(shapes), layouts(function, target),
        builder(function.getLoc(), function) {}

  void run();

private:
  template <typename OpTy>
  Placement declare(Value tensor, DictionaryAttr attrs);
  /// Returns the message of a result that holds the flags of a check, or null.
  StringAttr getFailure(unsigned result) {
    return function.getResultAttrOfType<StringAttr>(result, kFailureAttrName);
  }
  void declareSignature();
  KernelBuilder &startKernel();

  Placement allocate(Value tensor, Type storageType,
                     std::optional<int64_t> innerAxis);
  Placement getPlacement(Value tensor);
  Placement chooseDestination(Value tensor);
  Placement getPart(OpOperand &part);
  std::optional<Placement> findOutputFor(Value tensor);
  Placement placeReshape(Operation *reshape);

  void emitGeneric(GenericOp op);
  Value cloneInto(KernelBuilder &kernel, GenericOp op,
                  const DenseMap<OpOperand *, Placement> &sources);
  void placeSources(GenericOp op, DenseMap<OpOperand *, Placement> &sources);
  void emitCopies(MutableArrayRef<OpOperand> tensors,
                  function_ref<Placement(OpOperand &)> getDestination);
  void emitBorder(tensor::PadOp pad);
  void emitSerialLoop(scf::ForOp loop);
  void emitLoop(scf::WhileOp loop);
  void emitBlock(Block &block);

  func::FuncOp function;
  const SymbolicShapes &shapes;
  Layouts layouts;
  ImplicitLocOpBuilder builder;
  exec::ScheduleOp schedule;
  DenseMap<Value, Placement> placements;
  SmallVector<Placement> outputs;
  std::optional<KernelBuilder> lastKernel;
  unsigned numKernels = 0;
};

} // namespace

template <typename OpTy>
Placement ScheduleBuilder::declare(Value tensor, DictionaryAttr attrs) {
  Type element = getElementTypeOrSelf(tensor);
  SmallVector<Axis> axes = shapes.getAxes(
      tensor, attrs ? attrs.getAs<ArrayAttr>(kAxesAttrName) : nullptr);
  return {OpTy::create(builder, axes, getDtype(element, attrs)),
          ViewAttr::getDense(element, shapes.getSizes(tensor))};
}

void ScheduleBuilder::declareSignature() {
  for (auto [index, argument] : llvm::enumerate(function.getArguments()))
    placements[argument] =
        declare<exec::InputOp>(argument, function.getArgAttrDict(index));
  for (auto [index, result] :
       llvm::enumerate(function.front().getTerminator()->getOperands()))
    outputs.push_back(
        getFailure(index)
            ? allocate(result, getElementTypeOrSelf(result), std::nullopt)
            : declare<exec::OutputOp>(result,
                                      function.getResultAttrDict(index)));
}

KernelBuilder &ScheduleBuilder::startKernel() {
  return lastKernel.emplace(schedule, builder.getBlock(), builder.getLoc(),
                            "kernel_" + std::to_string(numKernels++));
}

Placement ScheduleBuilder::allocate(Value tensor, Type storageType,
                                    std::optional<int64_t> innerAxis) {
  ArrayRef<Size> sizes = shapes.getSizes(tensor);
  SmallVector<Size> room = layouts.getRoom(tensor, sizes, innerAxis);
  auto bytes = builder.getAttr<exec::SizeAttr>(getProduct(room) *
                                               getByteWidth(storageType));
  return {exec::AllocOp::create(builder, bytes, /*above=*/ValueRange()),
          ViewAttr::getDense(storageType, room, innerAxis)
              .slice(SmallVector<Size>(sizes.size(), 0), sizes)};
}

/// Returns where `tensor` is or will be, and decides that on the first call.
Placement ScheduleBuilder::getPlacement(Value tensor) {
  if (auto found = placements.find(tensor); found != placements.end())
    return found->second;
  ArrayRef<Size> sizes = shapes.getSizes(tensor);
  Operation *op = tensor.getDefiningOp();
  Placement placement;
  if (ElementsAttr value; matchPattern(op, m_Constant(&value))) {
    placement = {exec::ConstantOp::create(builder, value),
                 ViewAttr::getDense(value.getElementType(), sizes)};
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    placement = getPlacement(slice.getSource());
    placement.view =
        placement.view.slice(*shapes.resolve(slice.getMixedOffsets()), sizes,
                             slice.getStaticStrides());
  } else if (isStridedView(op)) {
    placement = getPlacement(op->getOperand(0));
    placement.view = placement.view.transpose(*matchTranspose(op));
  } else {
    placement = isReshape(op) ? placeReshape(op) : chooseDestination(tensor);
  }
  return placements[tensor] = placement;
}

/// Returns the part of a pad's or a concat's result that `part` fills.
Placement ScheduleBuilder::getPart(OpOperand &part) {
  Placement whole = getPlacement(part.getOwner()->getResult(0));
  ArrayRef<Size> sizes = shapes.getSizes(part.get());
  SmallVector<Size> starts(sizes.size(), 0);
  if (auto pad = dyn_cast<tensor::PadOp>(part.getOwner())) {
    llvm::copy(pad.getStaticLow(), starts.begin());
  } else {
    auto concat = cast<tensor::ConcatOp>(part.getOwner());
    Size &start = starts[concat.getDim()];
    for (Value earlier : concat.getInputs().take_front(part.getOperandNumber()))
      start = start + shapes.getSizes(earlier)[concat.getDim()];
  }
  return {whole.buffer, whole.view.slice(starts, sizes)};
}

/// Returns the output buffer that `tensor` is returned in, perhaps reshaped.
std::optional<Placement> ScheduleBuilder::findOutputFor(Value tensor) {
  for (OpOperand &use : tensor.getUses()) {
    std::optional<Placement> output;
    if (isa<func::ReturnOp>(use.getOwner()))
      output = outputs[use.getOperandNumber()];
    else if (isReshape(use.getOwner()))
      output = findOutputFor(use.getOwner()->getResult(0));
    if (output)
      return Placement{output->buffer,
                       output->view.reshape(shapes.getSizes(tensor))};
  }
  return std::nullopt;
}

/// Returns the serial loop that updates `tensor`, if nothing else reads that.
static scf::ForOp findSoleUpdater(Value tensor) {
  auto reads = llvm::make_filter_range(tensor.getUses(), isLoaded);
  auto loop = llvm::hasSingleElement(reads)
                  ? dyn_cast<scf::ForOp>(reads.begin()->getOwner())
                  : nullptr;
  return loop && loop->getBlock() == tensor.getParentBlock() ? loop : nullptr;
}

/// Whether `loop` alone takes a tensor that a `while` carries to its next
/// value.
static bool updatesCarriedTensor(scf::ForOp loop) {
  auto carried = dyn_cast<BlockArgument>(loop.getInitArgs().front());
  auto outer = dyn_cast<scf::WhileOp>(loop->getParentOp());
  return carried && outer && findSoleUpdater(carried) == loop &&
         outer.getYieldedValues()[carried.getArgNumber()] == loop.getResult(0);
}

/// Has `tensor` written where one of its users would otherwise copy it to.
Placement ScheduleBuilder::chooseDestination(Value tensor) {
  if (auto loop = tensor.getDefiningOp<scf::ForOp>();
      loop && updatesCarriedTensor(loop))
    return getPlacement(loop.getInitArgs().front());
  // The parts of a pad or a concat live in it, and may be read later.
  if (scf::ForOp loop = findSoleUpdater(tensor);
      loop && !isa<tensor::PadOp, tensor::ConcatOp>(tensor.getDefiningOp()))
    return getPlacement(loop.getResult(0));
  OpOperand *firstPart = nullptr;
  for (OpOperand &use : tensor.getUses())
    if (isa<tensor::PadOp, tensor::ConcatOp>(use.getOwner()) &&
        use.getOwner()->getBlock() == tensor.getParentBlock() &&
        (!firstPart || use.getOwner()->isBeforeInBlock(firstPart->getOwner())))
      firstPart = &use;
  if (firstPart)
    return getPart(*firstPart);
  if (std::optional<Placement> output = findOutputFor(tensor))
    return *output;
  return allocate(tensor, layouts.getStorageType(tensor),
                  layouts.getInnerAxis(tensor));
}

Placement ScheduleBuilder::placeReshape(Operation *reshape) {
  // A chain of reshapes can be a view even though a link of it cannot.
  Value result = reshape->getResult(0), source = skipReshapes(result);
  Placement from = getPlacement(source);
  ArrayRef<Size> sizes = shapes.getSizes(result);
  if (ViewAttr view = from.view.reshape(sizes))
    return {from.buffer, view};
  Placement to = allocate(result, layouts.getStorageType(result), std::nullopt);
  startKernel().copy(from,
                     {to.buffer, to.view.reshape(shapes.getSizes(source))},
                     getElementTypeOrSelf(result));
  return to;
}

/// Whether the instruction of `contraction` can read activations where they
/// are.
static bool suitsInstruction(Placement source, const Contraction &contraction) {
  const MatrixInstruction &instruction = *contraction.instruction;
  ViewAttr view = source.view;
  std::optional<int64_t> inner = contraction.activationAxis;
  if (!view.getStorageType().isInteger(instruction.factorBits) ||
      (inner && view.getStrides()[*inner] != 1))
    return false;
  // It may read a little past the end, which only the arena allows for.
  bool mayOverread = isa<exec::AllocOp>(source.buffer.getDefiningOp());
  if (instruction.leastAlignment == 1 || !inner)
    return mayOverread;
  auto isAligned = [&](Size size) {
    return size.divide(instruction.leastAlignment).has_value();
  };
  for (auto [axis, size, stride] :
       llvm::enumerate(view.getSizes(), view.getStrides()))
    if (std::cmp_not_equal(axis, *inner) && size != 1 && !isAligned(stride))
      return false;
  return llvm::all_of(view.getOffset(), isAligned) &&
         (mayOverread ||
          view.getSizes()[*inner].divide(instruction.bestAlignment));
}

/// Finds where the kernel of `op` loads each operand from. A factor that
/// vectors or an instruction could not read where it is gets copied first.
void ScheduleBuilder::placeSources(GenericOp op,
                                   DenseMap<OpOperand *, Placement> &sources) {
  for (OpOperand &use : op->getOpOperands()) {
    if (isComputedInUser(use))
      placeSources(use.get().getDefiningOp<GenericOp>(), sources);
    else if (isLoaded(use) && isa<RankedTensorType>(use.get().getType()))
      sources[&use] = getPlacement(use.get());
  }
  for (auto gather : op.getBody()->getOps<tensor::ExtractOp>())
    sources[&gather.getTensorMutable()] = getPlacement(gather.getTensor());
  std::optional<Contraction> contraction = layouts.getContraction(op);
  if (!contraction)
    return;
  auto copyTo = [&](OpOperand &use, Type storage, std::optional<int64_t> axis) {
    Placement &source = sources[&use];
    Placement copy = allocate(use.get(), storage, axis);
    startKernel().copy(source, copy, getElementTypeOrSelf(use.get()));
    source = copy;
  };
  OpOperand &weights = op->getOpOperand(contraction->weights);
  if (std::optional<int64_t> axis = contraction->weightsInnerAxis;
      axis && sources[&weights].view.getStrides()[*axis] != 1)
    copyTo(weights, getElementTypeOrSelf(weights.get()), axis);

  OpOperand &activation = op->getOpOperand(contraction->activation);
  Placement source = sources[&activation];
  if (contraction->instruction && !suitsInstruction(source, *contraction))
    copyTo(activation,
           builder.getIntegerType(contraction->instruction->factorBits),
           contraction->activationAxis);
}

Value ScheduleBuilder::cloneInto(
    KernelBuilder &kernel, GenericOp op,
    const DenseMap<OpOperand *, Placement> &sources) {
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
  DenseMap<OpOperand *, Placement> sources;
  placeSources(op, sources);
  Placement destination = getPlacement(result);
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
    if (!isSameMemory(getPlacement(use.get()), getDestination(use)))
      misplaced.push_back(&use);
  if (!misplaced.empty())
    startKernel();
  for (OpOperand *use : misplaced)
    lastKernel->copy(getPlacement(use->get()), getDestination(*use),
                     getElementTypeOrSelf(use->get()));
}

/// The arena reuses memory, so a border is refilled on every run. That joins
/// the kernel before, which saves a barrier.
void ScheduleBuilder::emitBorder(tensor::PadOp pad) {
  Placement rest = getPlacement(pad);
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
  Placement destination = getPlacement(loop.getResult(0));
  if (!first.get().getDefiningOp<tensor::EmptyOp>())
    emitCopies(first, [&](OpOperand &) { return destination; });
  SetVector<Value> captured = getCapturedValues(loop);
  for (Value value : captured)
    if (isa<RankedTensorType>(value.getType()))
      getPlacement(value);

  KernelBuilder &kernel = startKernel();
  IRMapping mapping;
  for (Value value : captured) {
    if (auto type = dyn_cast<RankedTensorType>(value.getType()))
      mapping.map(value, kernel.load(getPlacement(value), type));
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
  auto allocateLike = [&](Value tensor) {
    return allocate(tensor, getElementTypeOrSelf(tensor),
                    layouts.getInnerAxis(tensor));
  };
  SmallVector<Placement> state;
  for (auto [argument, result] :
       llvm::zip_equal(loop.getAfterArguments(), loop.getResults()))
    for (Placement own = state.emplace_back(allocateLike(result));
         Value tensor : {Value(argument), Value(result)})
      placements[tensor] = own;
  auto toState = [&](OpOperand &use) { return state[use.getOperandNumber()]; };
  emitCopies(loop->getOpOperands(), toState);
  // Placing a tensor may copy it, which must happen even if no round does.
  visitUsedValuesDefinedAbove(loop.getAfter(), [&](OpOperand *use) {
    if (isa<RankedTensorType>(use->get().getType()) && isLoaded(*use))
      getPlacement(use->get());
  });

  auto repeat = exec::LoopOp::create(builder, state.front().buffer);
  builder.setInsertionPointToEnd(&repeat.getRegion().emplaceBlock());
  lastKernel.reset();
  emitBlock(*loop.getAfterBody());
  // A next value that is a view of a carried one must be saved from the copies.
  MutableArrayRef<OpOperand> next = loop.getYieldOp()->getOpOperands();
  SmallVector<Placement> sources;
  for (OpOperand &use : next) {
    Placement source = getPlacement(use.get());
    sources.push_back(source);
    if (source != toState(use) && llvm::any_of(state, [&](Placement carried) {
          return carried.buffer == source.buffer;
        })) {
      sources.back() = allocateLike(use.get());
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
  auto toPart = [&](OpOperand &part) { return getPart(part); };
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
            return outputs[result.getOperandNumber()];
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
  declareSignature();
  emitBlock(function.front());
  for (auto [index, output] : llvm::enumerate(outputs))
    if (StringAttr message = getFailure(index))
      exec::FailIfOp::create(builder, output.buffer, message);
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
