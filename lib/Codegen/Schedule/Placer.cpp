//===- Placer.cpp - Give each tensor a view of a buffer -------------------===//

#include "Placer.h"

#include "KernelContents.h"
#include "StateUpdate.h"
#include "qtensor/Support/LinalgConventions.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::qtensor;

using exec::ViewAttr;
using linalg::GenericOp;

template <typename OpTy>
Placement Placer::declare(Value tensor, DictionaryAttr attrs) {
  Type element = getElementTypeOrSelf(tensor);
  SmallVector<Axis> axes = shapes.getAxes(
      tensor, attrs ? attrs.getAs<ArrayAttr>(kAxesAttrName) : nullptr);
  return {OpTy::create(builder, axes, getDtype(element, attrs)),
          ViewAttr::getDense(element, shapes.getSizes(tensor))};
}

Placement Placer::placeInState(StringAttr name, Value tensor, bool isNext) {
  exec::StateOp &state = stateBuffers[name];
  if (!state) {
    const StateDeclaration &own = states.getDeclaration(name);
    state = exec::StateOp::create(builder, name.getValue(), own.axes, own.dtype,
                                  states.getStrides(name), /*current=*/nullptr,
                                  /*next=*/nullptr, own.initial,
                                  /*offset=*/nullptr);
  }
  ArrayRef<Size> sizes = shapes.getSizes(tensor);
  auto axes = builder.getAttr<exec::AxesAttr>(getUnnamedAxes(sizes));
  if (isNext)
    state.setNextAttr(axes);
  else
    state.setCurrentAttr(axes);
  return {state,
          builder.getAttr<ViewAttr>(getElementTypeOrSelf(tensor), sizes,
                                    SmallVector<Size>(state.getStrides()),
                                    /*offset=*/ArrayRef<Size>())};
}

void Placer::declareSignature() {
  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    StringAttr state = getStateRead(function, index);
    placements[argument] =
        state
            ? placeInState(state, argument, /*isNext=*/false)
            : declare<exec::InputOp>(argument, function.getArgAttrDict(index));
  }
  for (auto [index, result] :
       llvm::enumerate(function.front().getTerminator()->getOperands())) {
    if (StringAttr state = getStateWritten(function, index))
      outputs.push_back(placeInState(state, result, /*isNext=*/true));
    else if (function.getResultAttr(index, kFailureAttrName))
      outputs.push_back(
          allocate(result, getElementTypeOrSelf(result), std::nullopt));
    else
      outputs.push_back(
          declare<exec::OutputOp>(result, function.getResultAttrDict(index)));
  }
  placeUpdates();
}

/// Puts the values that lead to a state's next one into it, where that is safe.
void Placer::placeUpdates() {
  for (Value argument : function.getArguments()) {
    Placement current = placements.at(argument);
    for (auto [result, next] : llvm::zip_equal(
             function.front().getTerminator()->getOperands(), outputs)) {
      if (next.buffer != current.buffer)
        continue;
      for (auto [op, view, overwrites] : findUpdatesInPlace(
               argument, current.view, result, next.view, shapes)) {
        placements[op->getResult(0)] = {current.buffer, view};
        if (overwrites)
          overwriting.insert(op);
      }
    }
  }
}

ViewAttr Placer::getOwnView(Value tensor, Type storageType,
                            std::optional<int64_t> innerAxis) const {
  ArrayRef<Size> sizes = shapes.getSizes(tensor);
  return ViewAttr::getDense(
             storageType, layouts.getRoom(tensor, sizes, innerAxis), innerAxis)
      .slice(SmallVector<Size>(sizes.size(), 0), sizes);
}

Placement Placer::allocate(Value tensor, Type storageType,
                           std::optional<int64_t> innerAxis) {
  Size room =
      getProduct(layouts.getRoom(tensor, shapes.getSizes(tensor), innerAxis));
  auto bytes =
      builder.getAttr<exec::SizeAttr>(room * getByteWidth(storageType));
  return {exec::AllocOp::create(builder, bytes, /*above=*/ValueRange(),
                                /*offset=*/nullptr),
          getOwnView(tensor, storageType, innerAxis)};
}

Placement Placer::allocateLike(Value tensor) {
  return allocate(tensor, getElementTypeOrSelf(tensor),
                  layouts.getInnerAxis(tensor));
}

SmallVector<Placement> Placer::placeCarried(scf::WhileOp loop) {
  SmallVector<Placement> state;
  for (auto [argument, result] :
       llvm::zip_equal(loop.getAfterArguments(), loop.getResults()))
    for (Placement own = state.emplace_back(allocateLike(result));
         Value tensor : {Value(argument), Value(result)})
      placements[tensor] = own;
  return state;
}

Placement Placer::getPlacement(Value tensor) {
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

Placement Placer::getPart(OpOperand &part) {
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
std::optional<Placement> Placer::findOutputFor(Value tensor) {
  for (OpOperand &use : tensor.getUses()) {
    std::optional<Placement> output;
    if (isa<func::ReturnOp>(use.getOwner()) &&
        !getStateWritten(function, use.getOperandNumber()))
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

/// Returns where one of the users of `tensor` would copy it to, if any would.
std::optional<Placement> Placer::findDestination(Value tensor) {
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
        !overwritesState(use.getOwner()) &&
        (!firstPart || use.getOwner()->isBeforeInBlock(firstPart->getOwner())))
      firstPart = &use;
  if (firstPart)
    return getPart(*firstPart);
  return findOutputFor(tensor);
}

Placement Placer::chooseDestination(Value tensor) {
  if (std::optional<Placement> destination = findDestination(tensor))
    return *destination;
  return allocate(tensor, layouts.getStorageType(tensor),
                  layouts.getInnerAxis(tensor));
}

Placement Placer::placeReshape(Operation *reshape) {
  // A chain of reshapes can be a view even though a link of it cannot.
  Value result = reshape->getResult(0), source = skipReshapes(result);
  Placement from = getPlacement(source);
  ArrayRef<Size> sizes = shapes.getSizes(result);
  if (ViewAttr view = from.view.reshape(sizes))
    return {from.buffer, view};
  // The copy goes where the result's readers want it, if strides can say that.
  ArrayRef<Size> sourceSizes = shapes.getSizes(source);
  std::optional<Placement> to = findDestination(result);
  if (!to || !to->view.reshape(sourceSizes)) {
    Type storage = layouts.getStorageType(result);
    std::optional<int64_t> inner = layouts.getInnerAxis(result);
    if (!getOwnView(result, storage, inner).reshape(sourceSizes))
      inner.reset();
    to = allocate(result, storage, inner);
  }
  startKernel().copy(from, {to->buffer, to->view.reshape(sourceSizes)},
                     getElementTypeOrSelf(result));
  return *to;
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
  // It may read a little past the end, which only our own memory allows for.
  bool mayOverread =
      isa<exec::AllocOp, exec::StateOp>(source.buffer.getDefiningOp());
  if (instruction.leastAlignment == 1 || !inner)
    return mayOverread || instruction.depth == 1;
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

/// Whether `contraction` can read its weights in `view`, if they are computed.
static bool suitsComputedWeights(ViewAttr view,
                                 const Contraction &contraction) {
  if (!contraction.weightsInnerAxis)
    return true;
  int64_t adjacent =
      contraction.instruction ? contraction.instruction->adjacentTerms : 0;
  return view.getStrides()[*contraction.weightsInnerAxis] == 1 &&
         (adjacent == 0 ||
          contraction.weightsInnerAxis == contraction.weightsColumnAxis ||
          view.getStrides()[*contraction.weightsColumnAxis] == adjacent);
}

void Placer::placeSources(GenericOp op, Sources &sources) {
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
  if (!suitsComputedWeights(sources[&weights].view, *contraction))
    copyTo(weights, getElementTypeOrSelf(weights.get()),
           contraction->weightsInnerAxis);

  OpOperand &activation = op->getOpOperand(contraction->activation);
  Placement source = sources[&activation];
  if (contraction->instruction && !suitsInstruction(source, *contraction))
    copyTo(activation,
           builder.getIntegerType(contraction->instruction->factorBits),
           contraction->activationAxis);
}
