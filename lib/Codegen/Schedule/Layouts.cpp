//===- Layouts.cpp - Choose how each tensor is stored ---------------------===//

#include "Layouts.h"
#include "../Combiner.h"
#include "../Tiles/PackedTables.h"

#include "qtensor/Support/States.h"
#include "qtensor/Support/TypedArray.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qtensor;

bool qtensor::isReshape(Operation *op) {
  return isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         tensor::CastOp>(op);
}

Value qtensor::skipReshapes(Value tensor) {
  while (isReshape(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// Returns the axis of `to` that a reshape makes of all of `axis`, if one is.
static std::optional<int64_t> findSurvivingAxis(Value from, Value to,
                                                int64_t axis) {
  ArrayRef<int64_t> inner =
      cast<ShapedType>(from.getType()).getShape().drop_front(axis);
  ArrayRef<int64_t> shape = cast<ShapedType>(to.getType()).getShape();
  for (auto [index, size] : llvm::enumerate(shape)) {
    ArrayRef<int64_t> own = shape.drop_front(index);
    if (size == inner.front() && !ShapedType::isDynamicShape(own) &&
        !ShapedType::isDynamicShape(inner) &&
        ShapedType::getNumElements(own) == ShapedType::getNumElements(inner))
      return index;
  }
  return std::nullopt;
}

/// Returns the operands of `op`, and the tensors that its body gathers from.
static SmallVector<Value> getTensorsRead(Operation *op) {
  SmallVector<Value> tensors(op->getOperands());
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    for (auto gather : generic.getBody()->getOps<tensor::ExtractOp>())
      tensors.push_back(gather.getTensor());
  return tensors;
}

/// Returns how `op` indexes `tensor`, with 0 for an index that it computes.
static AffineMap getIndexingMap(linalg::GenericOp op, Value tensor) {
  if (tensor.getDefiningOp() == op)
    return op.getIndexingMapMatchingResult(cast<OpResult>(tensor));
  for (OpOperand &use : op->getOpOperands())
    if (use.get() == tensor)
      return op.getMatchingIndexingMap(&use);
  auto gather = *llvm::find_if(
      op.getBody()->getOps<tensor::ExtractOp>(),
      [&](tensor::ExtractOp read) { return read.getTensor() == tensor; });
  Builder b(op);
  auto indices = llvm::map_to_vector(gather.getIndices(), [&](Value index) {
    auto loop = index.getDefiningOp<linalg::IndexOp>();
    return loop ? b.getAffineDimExpr(loop.getDim())
                : b.getAffineConstantExpr(0);
  });
  return AffineMap::get(op.getNumLoops(), 0, indices, op.getContext());
}

/// Returns the axis of `to` that corresponds to `axis` of `from`, where each is
/// a tensor that `op` reads, or its result.
static std::optional<int64_t> translateAxis(Operation *op, Value from, Value to,
                                            std::optional<int64_t> axis) {
  if (!axis || !isa<RankedTensorType>(from.getType()) ||
      !isa<RankedTensorType>(to.getType()))
    return std::nullopt;
  if (isa<tensor::PadOp, tensor::ConcatOp, tensor::ExtractSliceOp>(op))
    return axis;
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic)
    return std::nullopt;
  AffineExpr index = getIndexingMap(generic, from).getResult(*axis);
  if (!isa<AffineDimExpr>(index))
    return std::nullopt;
  return getIndexingMap(generic, to).getResultPosition(index);
}

Type Layouts::getStorageType(Value tensor) const {
  const MatrixInstruction *reader = readers.lookup(tensor);
  return reader ? IntegerType::get(tensor.getContext(), reader->factorBits)
                : getElementTypeOrSelf(tensor);
}

SmallVector<Size> Layouts::getRoom(Value tensor, ArrayRef<Size> sizes,
                                   std::optional<int64_t> innerAxis) const {
  constexpr int64_t kCollidingColumns = 128, kColumnsPerLine = 16;
  SmallVector<Size> room(sizes);
  // A tile walks down its columns, which would all fall into a few cache sets.
  if (auto found = columnAxes.find(tensor);
      target.hasCacheSets && found != columnAxes.end() &&
      sizes[found->second].isStatic() &&
      sizes[found->second].divide(kCollidingColumns))
    room[found->second] = sizes[found->second].getStatic() + kColumnsPerLine;
  // Each row of a factor is aligned, as far as its length is worth it.
  if (const MatrixInstruction *reader = readers.lookup(tensor);
      reader && innerAxis && room[*innerAxis].isStatic()) {
    int64_t size = room[*innerAxis].getStatic();
    auto unit = std::clamp(static_cast<int64_t>(llvm::PowerOf2Ceil(size)),
                           reader->leastAlignment, reader->bestAlignment);
    room[*innerAxis] = llvm::divideCeilSigned(size, unit) * unit;
  }
  return room;
}

Layouts::Layouts(func::FuncOp function, const Target &target,
                 const StateAxes &stateAxes)
    : target(target) {
  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    StringAttr state = getStateRead(function, index);
    if (!state)
      continue;
    states.insert(argument);
    if (stateAxes.contains(state))
      innerAxes[argument] = stateAxes.at(state);
  }
  function->getParentOp()->walk([&](tensor::ExtractOp gather) {
    if (ElementsAttr table;
        matchPattern(gather.getTensor(), m_Constant(&table)))
      tables.insert(table);
  });
  SmallVector<Operation *> ops;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op->getNumResults() == 1 &&
        isa<RankedTensorType>(op->getResult(0).getType()))
      ops.push_back(op);
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (generic)
      recordContraction(generic);
    return generic || isa<scf::ForOp>(op) ? WalkResult::skip()
                                          : WalkResult::advance();
  });
  // A reader's wish counts for more, since it reads each element many times.
  for (Operation *op : llvm::reverse(ops))
    propagateToOperands(op);
  for (Operation *op : ops)
    propagateToResult(op);
}

/// Whether a gather reads `weights` too, perhaps reshaped and made unsigned.
bool Layouts::isTable(ElementsAttr weights) const {
  return llvm::any_of(tables, [&](ElementsAttr table) {
    return table.getElementType() == weights.getElementType() &&
           table.size() == weights.size() &&
           findShift(TypedArray::fromAttr(weights).getBytes(),
                     TypedArray::fromAttr(table).getBytes())
               .has_value();
  });
}

void Layouts::recordContraction(linalg::GenericOp op) {
  std::optional<Contraction> contraction = Contraction::match(
      op, target, [&](ElementsAttr weights) { return isTable(weights); });
  if (!contraction)
    return;
  if (std::optional<int64_t> axis = contraction->weightsColumnAxis)
    columnAxes[op->getOperand(contraction->weights)] = *axis;
  contractions[op] = contraction;
}

void Layouts::offerInnerAxis(Value tensor, std::optional<int64_t> axis) {
  // Inputs and constants have the layout that they come in.
  if (axis && (!isa<BlockArgument>(tensor) || states.contains(tensor)) &&
      !matchPattern(tensor, m_Constant()))
    innerAxes.try_emplace(tensor, axis);
}

/// Whether the elementwise `op` repeats the elements of `operand`. That is then
/// small, and neither turns the larger tensors nor follows them.
static bool isBroadcast(Operation *op, Value operand) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic && generic.getNumReductionLoops() == 0 &&
         llvm::any_of(generic.getDpsInputOperands(), [&](OpOperand *input) {
           return input->get() == operand &&
                  generic.getMatchingIndexingMap(input).isProjectedPermutation(
                      /*allowZeroInResults=*/true) &&
                  !readsEachElementOnce(generic, input);
         });
}

void Layouts::propagateToOperands(Operation *op) {
  if (std::optional<Contraction> contraction = getContraction(op)) {
    Value activation = op->getOperand(contraction->activation);
    offerInnerAxis(activation, contraction->activationAxis);
    offerInnerAxis(op->getOperand(contraction->weights),
                   contraction->weightsInnerAxis);
    if (contraction->weightsColumnAxis)
      columnWishes.insert(op->getOperand(contraction->weights));
    if (contraction->instruction)
      readers.try_emplace(activation, contraction->instruction);
    return;
  }
  Value result = op->getResult(0);
  // What a cache gains is little, and is best computed in its own layout.
  if (auto concat = dyn_cast<tensor::ConcatOp>(op);
      concat && states.contains(op->getOperand(0)) &&
      getInnerAxis(result) == static_cast<int64_t>(concat.getDim()))
    return offerInnerAxis(op->getOperand(0), getInnerAxis(result));
  // A scatter works in the memory of the state that it updates.
  if (auto loop = dyn_cast<scf::ForOp>(op);
      loop && states.contains(loop.getInitArgs().front()))
    return offerInnerAxis(loop.getInitArgs().front(), getInnerAxis(result));
  // One part of a merged matmul, such as the keys, must not turn the others.
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
      slice && !slice.getSource().hasOneUse() && columnWishes.contains(result))
    return;
  if (columnWishes.contains(result) && (isReshape(op) || matchTranspose(op)))
    columnWishes.insert(op->getOperand(0));
  if (auto generic = dyn_cast<linalg::GenericOp>(op);
      generic && hasPartialSums(generic))
    for (OpOperand *input : generic.getDpsInputOperands())
      offerInnerAxis(
          input->get(),
          generic.getMatchingIndexingMap(input).getResultPosition(
              getAffineDimExpr(generic.getNumLoops() - 1, op->getContext())));
  if (std::optional<int64_t> axis = getInnerAxis(result); axis && isReshape(op))
    offerInnerAxis(skipReshapes(result),
                   findSurvivingAxis(result, skipReshapes(result), *axis));
  for (Value operand : getTensorsRead(op)) {
    if (!isBroadcast(op, operand))
      offerInnerAxis(operand,
                     translateAxis(op, result, operand, getInnerAxis(result)));
    // A view shares its operand's buffer.
    if ((!isa<linalg::GenericOp>(op) || matchTranspose(op)) &&
        readers.contains(result))
      readers.try_emplace(operand, readers.lookup(result));
  }
}

void Layouts::propagateToResult(Operation *op) {
  Value result = op->getResult(0);
  if (std::optional<Contraction> contraction = getContraction(op))
    offerInnerAxis(result, contraction->resultAxis);
  for (Value operand : getTensorsRead(op))
    if (!isBroadcast(op, operand))
      offerInnerAxis(result,
                     translateAxis(op, operand, result, getInnerAxis(operand)));
}
