//===- LoopNest.cpp - One store of a kernel, as strided loops -------------===//

#include "LoopNest.h"

#include "../Combiner.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

const Expression *Expression::findReduction() const {
  if (isReduction())
    return this;
  for (const Expression &operand : operands)
    if (const Expression *found = operand.findReduction())
      return found;
  return nullptr;
}

static void appendStepAccesses(const Expression &reduction,
                               SmallVectorImpl<unsigned> &steps) {
  for (const Expression &input : llvm::drop_end(reduction.operands)) {
    if (input.access)
      steps.push_back(*input.access);
    else if (input.isReduction())
      appendStepAccesses(input, steps);
  }
}

SmallVector<unsigned> LoopNest::getStepAccesses() const {
  SmallVector<unsigned> steps;
  if (const Expression *reduction = value.findReduction())
    appendStepAccesses(*reduction, steps);
  return steps;
}

namespace {

using Indices = SmallVector<AffineExpr>;

class NestBuilder {
public:
  NestBuilder(exec::StoreOp store, ValueRange buffers)
      : store(store), buffers(buffers) {}

  FailureOr<LoopNest> describe();
  void restrictTo(LoopNest &nest, ArrayRef<RowRange> block);
  void orderLoops(LoopNest &nest);

private:
  struct Loop {
    Size size;
    bool isReduction;
    bool isNested = false;
  };
  /// An access whose indices have not been turned into strides yet.
  struct IndexedAccess {
    Value buffer;
    Type elementType;
    exec::ViewAttr view;
    Indices indices;
    bool isGathered = false;
    std::optional<ComputedIndex> computed = {};
  };

  AffineExpr addLoop(Size size, bool isReduction, bool isNested = false) {
    loops.push_back({size, isReduction, isNested});
    return getAffineDimExpr(loops.size() - 1, store.getContext());
  }

  FailureOr<Expression> visit(Value value, const Indices &indices);
  FailureOr<Expression> visit(linalg::LinalgOp op, const Indices &indices);
  LogicalResult addGather(tensor::ExtractOp gather, const Indices &loopIndices,
                          Expression &owner);
  void findSources(Value scalar, const Expression &owner,
                   SetVector<unsigned> &sources, DenseSet<Value> &visited);
  void splitGroupedLoops();
  LogicalResult addCounter(arith::IndexCastOp cast, const Indices &loopIndices,
                           Expression &owner);
  Operation *findDefinition(Value buffer) const;
  FailureOr<Access> linearize(const IndexedAccess &indexed);

  exec::StoreOp store;
  ValueRange buffers;
  SmallVector<Loop> loops;
  /// The outermost reduction, once it has been found.
  linalg::LinalgOp reduction;
  SmallVector<IndexedAccess, 0> accesses;
};

} // namespace

//===----------------------------------------------------------------------===//
// From ops to indices
//===----------------------------------------------------------------------===//

static std::optional<Size> getLoopSize(linalg::LinalgOp op, unsigned loop) {
  int64_t size = op.getStaticLoopRanges()[loop];
  if (!ShapedType::isDynamic(size))
    return size;
  AffineExpr index = getAffineDimExpr(loop, op.getContext());
  for (OpOperand &use : op->getOpOperands()) {
    auto load = use.get().getDefiningOp<exec::LoadOp>();
    std::optional<unsigned> axis =
        op.getMatchingIndexingMap(&use).getResultPosition(index);
    if (load && axis)
      return load.getView().getSizes()[*axis];
  }
  return std::nullopt;
}

/// Whether the body of `op` is elementwise ops and gathers, and uses values of
/// index type only to gather or to count.
static bool hasElementwiseBody(linalg::LinalgOp op) {
  return llvm::all_of(
      op.getBlock()->without_terminator(), [](Operation &inner) {
        if (inner.getNumResults() != 1)
          return false;
        if (inner.getResult(0).getType().isIndex())
          return llvm::all_of(
              inner.getUsers(),
              llvm::IsaPred<tensor::ExtractOp, arith::IndexCastOp>);
        return isa<tensor::ExtractOp, arith::IndexCastOp>(inner) ||
               matchPattern(&inner, m_Constant()) ||
               (OpTrait::hasElementwiseMappableTraits(&inner) &&
                llvm::all_of(
                    llvm::concat<Type>(TypeRange(inner.getOperandTypes()),
                                       TypeRange(inner.getResultTypes())),
                    [](Type type) { return type.isIntOrFloat(); }));
      });
}

static void appendAccesses(const Expression &expression,
                           SetVector<unsigned> &accesses) {
  if (expression.access)
    accesses.insert(*expression.access);
  accesses.insert_range(llvm::make_second_range(expression.gathers));
  for (const Expression &operand : expression.operands)
    appendAccesses(operand, accesses);
}

/// Finds the accesses that `scalar`, in the body of `owner`, is computed from.
void NestBuilder::findSources(Value scalar, const Expression &owner,
                              SetVector<unsigned> &sources,
                              DenseSet<Value> &visited) {
  if (!visited.insert(scalar).second || !scalar.getType().isIntOrIndexOrFloat())
    return;
  if (auto argument = dyn_cast<BlockArgument>(scalar))
    return appendAccesses(owner.operands[argument.getArgNumber()], sources);
  Operation *op = scalar.getDefiningOp();
  if (auto own = owner.gathers.find(op); own != owner.gathers.end())
    sources.insert(own->second);
  for (Value operand : op->getOperands())
    findSources(operand, owner, sources, visited);
}

LogicalResult NestBuilder::addGather(tensor::ExtractOp gather,
                                     const Indices &loopIndices,
                                     Expression &owner) {
  auto load = gather.getTensor().getDefiningOp<exec::LoadOp>();
  if (!load || owner.isReduction())
    return gather.emitOpError("must read a load, outside of any reduction");
  IndexedAccess access{load.getBuffer(),
                       gather.getType(),
                       load.getView(),
                       {},
                       /*isGathered=*/true};
  for (auto [index, stride, size] :
       llvm::zip_equal(gather.getIndices(), load.getView().getStrides(),
                       load.getView().getSizes())) {
    auto loop = index.getDefiningOp<linalg::IndexOp>();
    std::optional<int64_t> constant = getConstantIntValue(index);
    access.indices.push_back(
        loop ? loopIndices[loop.getDim()]
             : getAffineConstantExpr(constant.value_or(0), store.getContext()));
    if (loop || constant)
      continue;
    auto cast = index.getDefiningOp<arith::IndexCastOp>();
    if (!cast || access.computed)
      return gather.emitOpError("may compute one index, from an integer");
    SetVector<unsigned> sources;
    DenseSet<Value> visited;
    findSources(cast.getIn(), owner, sources, visited);
    access.computed = {cast.getIn(), stride, size, llvm::to_vector(sources)};
  }
  owner.gathers[gather] = accesses.size();
  accesses.push_back(std::move(access));
  return success();
}

LogicalResult NestBuilder::addCounter(arith::IndexCastOp cast,
                                      const Indices &loopIndices,
                                      Expression &owner) {
  auto loop = cast.getIn().getDefiningOp<linalg::IndexOp>();
  auto size = cast.getIn().getDefiningOp<exec::SizeOp>();
  if ((!loop && !size) || owner.isReduction())
    return cast.emitOpError(
        "must be of a loop's index or a size, outside of any reduction");
  auto view =
      exec::ViewAttr::get(cast.getContext(), cast.getType(), Size(1), Size(1),
                          size ? size.getSize().getValue() : Size(0));
  owner.gathers[cast] = accesses.size();
  accesses.push_back({Value(),
                      cast.getType(),
                      view,
                      {loop ? loopIndices[loop.getDim()]
                            : getAffineConstantExpr(0, cast.getContext())},
                      /*isGathered=*/true});
  return success();
}

FailureOr<Expression> NestBuilder::visit(linalg::LinalgOp op,
                                         const Indices &indices) {
  AffineMap resultMap = op.getIndexingMapsArray().back();
  bool isNested = reduction && op->hasOneUse() &&
                  reduction->getOperand(0).getDefiningOp() == op &&
                  !findCombiner(reduction);
  if (op->getNumResults() != 1 || !resultMap.isProjectedPermutation() ||
      resultMap.getNumResults() != op.getNumParallelLoops() ||
      !hasElementwiseBody(op) ||
      (op.getNumReductionLoops() != 0 &&
       ((reduction && !isNested) ||
        !op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)))))
    return op->emitOpError("cannot be turned into a loop nest");

  if (!reduction && op.getNumReductionLoops() != 0)
    reduction = op;
  Indices own(op.getNumLoops());
  for (auto [axis, index] : llvm::enumerate(indices))
    own[resultMap.getDimPosition(axis)] = index;
  for (auto [loop, index] : llvm::enumerate(own)) {
    if (index)
      continue;
    std::optional<Size> size = getLoopSize(op, loop);
    if (!size)
      return op->emitOpError("reduces over a size that no operand gives");
    index = addLoop(*size, /*isReduction=*/true, isNested);
  }

  Expression result;
  result.op = op;
  for (OpOperand &use : op->getOpOperands()) {
    Expression &operand = result.operands.emplace_back();
    if (!op.payloadUsesValueFromOperand(&use))
      continue;
    Indices composed = llvm::map_to_vector(
        op.getMatchingIndexingMap(&use).getResults(),
        [&](AffineExpr index) { return index.replaceDims(own); });
    FailureOr<Expression> visited = visit(use.get(), composed);
    if (failed(visited))
      return failure();
    operand = std::move(*visited);
  }
  for (auto cast : op.getBlock()->getOps<arith::IndexCastOp>())
    if (!cast.getType().isIndex() && failed(addCounter(cast, own, result)))
      return failure();
  for (auto gather : op.getBlock()->getOps<tensor::ExtractOp>())
    if (failed(addGather(gather, own, result)))
      return failure();
  return result;
}

FailureOr<Expression> NestBuilder::visit(Value value, const Indices &indices) {
  Expression result;
  if (auto op = value.getDefiningOp<linalg::LinalgOp>())
    return visit(op, indices);
  if (auto load = value.getDefiningOp<exec::LoadOp>()) {
    result.access = accesses.size();
    accesses.push_back({load.getBuffer(), getElementTypeOrSelf(value),
                        load.getView(), indices});
  } else if (value.getType().isIntOrFloat() &&
             matchPattern(value, m_Constant())) {
    result.scalar = value;
  } else {
    return emitError(value.getLoc(), "a kernel may only compute on loads, "
                                     "linalg ops and constant scalars");
  }
  return result;
}

/// Splits each loop `i` that is used as `i floordiv k` into the group and the
/// position within it, which makes a grouped convolution linear.
void NestBuilder::splitGroupedLoops() {
  SetVector<AffineExpr> quotients;
  for (const IndexedAccess &access : accesses)
    for (AffineExpr index : access.indices)
      index.walk([&](AffineExpr part) {
        if (part.getKind() == AffineExprKind::FloorDiv)
          quotients.insert(part);
      });

  for (AffineExpr quotient : quotients) {
    auto binary = cast<AffineBinaryOpExpr>(quotient);
    auto dim = dyn_cast<AffineDimExpr>(binary.getLHS());
    auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
    if (!dim || !divisor || divisor.getValue() < 1)
      continue;
    Loop whole = loops[dim.getPosition()];
    std::optional<Size> numGroups = whole.size.divide(divisor.getValue());
    if (!numGroups || whole.isReduction)
      continue;
    loops[dim.getPosition()].size = divisor.getValue();
    AffineExpr group = addLoop(*numGroups, /*isReduction=*/false);
    DenseMap<AffineExpr, AffineExpr> replacements{{quotient, group},
                                                  {dim, group * divisor + dim}};
    for (IndexedAccess &access : accesses)
      for (AffineExpr &index : access.indices)
        index = index.replace(replacements);
  }
}

//===----------------------------------------------------------------------===//
// From indices to strides
//===----------------------------------------------------------------------===//

/// Adds `index * stride` to the address of `access`, if that stays linear.
static bool addToAddress(Access &access, AffineExpr index, Size stride) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index)) {
    addToSum(access.offset, stride * constant.getValue());
    return true;
  }
  if (auto dim = dyn_cast<AffineDimExpr>(index)) {
    Size &total = access.strides[dim.getPosition()];
    SmallVector<Size> sum;
    addToSum(sum, total);
    addToSum(sum, stride);
    // Only a diagonal has two terms.
    std::optional<Size> joined =
        sum.size() == 1 ? sum.front() : Size::getFloor(sum);
    total = joined.value_or(0);
    return joined.has_value();
  }
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (index.getKind() == AffineExprKind::Add)
    return addToAddress(access, binary.getLHS(), stride) &&
           addToAddress(access, binary.getRHS(), stride);
  auto factor = index.getKind() == AffineExprKind::Mul
                    ? dyn_cast<AffineConstantExpr>(binary.getRHS())
                    : nullptr;
  return factor &&
         addToAddress(access, binary.getLHS(), stride * factor.getValue());
}

/// Returns the op of the kernel or of the schedule that gives `buffer`, if any.
Operation *NestBuilder::findDefinition(Value buffer) const {
  if (auto argument = dyn_cast_if_present<BlockArgument>(buffer))
    buffer = buffers[argument.getArgNumber()];
  return buffer ? buffer.getDefiningOp() : nullptr;
}

FailureOr<Access> NestBuilder::linearize(const IndexedAccess &indexed) {
  Operation *definition = findDefinition(indexed.buffer);
  auto constant = dyn_cast_if_present<exec::ConstantOp>(definition);
  Access access{indexed.buffer,
                indexed.elementType,
                indexed.view.getStorageType(),
                llvm::to_vector(indexed.view.getOffset()),
                SmallVector<Size>(loops.size(), 0),
                constant ? constant.getValue() : nullptr,
                indexed.isGathered,
                indexed.computed,
                isa_and_present<exec::AllocOp, exec::ScratchOp, exec::StateOp>(
                    definition),
                isa_and_present<exec::StateOp>(definition)};
  for (auto [index, stride] :
       llvm::zip_equal(indexed.indices, indexed.view.getStrides()))
    if (!addToAddress(access, index, stride))
      return store.emitOpError("needs indices that are linear in the loops");
  return access;
}

Size qtensor::getScratchPitch(Size length, int64_t elementBytes) {
  int64_t line = kLineBytes / elementBytes;
  return length.getUpperBound() < line ? length : length.ceilDiv(line) * line;
}

void NestBuilder::restrictTo(LoopNest &nest, ArrayRef<RowRange> block) {
  for (auto [loop, range] :
       llvm::zip(store.getRowAxes().value_or(ArrayRef<int64_t>()), block)) {
    loops[loop].size = range.count;
    for (Access &access : nest.accesses) {
      Size &stride = access.strides[loop];
      if (access.buffer && access.buffer.getDefiningOp<exec::ScratchOp>())
        stride = getScratchPitch(stride, getByteWidth(access.storageType));
      else
        addToSum(access.offset, stride * range.start);
    }
  }
}

void NestBuilder::orderLoops(LoopNest &nest) {
  nest.sizes.clear();
  SmallVector<int64_t> order;
  llvm::copy_if(llvm::seq(std::ssize(loops)), std::back_inserter(order),
                [&](int64_t loop) { return loops[loop].size != 1; });
  std::ranges::stable_sort(order, std::greater<>(), [&](int64_t loop) {
    return loops[loop].isReduction
               ? -1
               : nest.getOutput().strides[loop].getUpperBound();
  });

  SmallVector<int64_t> kept;
  auto continuesLast = [&](int64_t inner) {
    Loop outer = loops[kept.back()];
    // A static inner loop is kept, since tiles can be fitted to it.
    return outer.isReduction == loops[inner].isReduction &&
           outer.isNested == loops[inner].isNested &&
           (outer.size.isStatic() || !loops[inner].size.isStatic() ||
            outer.isReduction) &&
           llvm::all_of(nest.accesses, [&](const Access &access) {
             return access.strides[kept.back()] ==
                    access.strides[inner] * loops[inner].size;
           });
  };
  for (int64_t loop : order) {
    if (!kept.empty() && continuesLast(loop))
      loops[loop].size = loops[loop].size * loops[kept.pop_back_val()].size;
    kept.push_back(loop);
  }

  for (int64_t loop : kept) {
    nest.sizes.push_back(loops[loop].size);
    nest.numParallelLoops += !loops[loop].isReduction;
    nest.numNestedLoops += loops[loop].isNested;
  }
  for (Access &access : nest.accesses) {
    access.strides = llvm::map_to_vector(
        kept, [&](int64_t loop) { return access.strides[loop]; });
    bool isStatic = llvm::all_of(access.offset, std::mem_fn(&Size::isStatic));
    for (auto [size, stride] : llvm::zip_equal(nest.sizes, access.strides))
      isStatic &= stride == 0 || (size * stride).isStatic();
    if (!isStatic && !access.isGathered)
      access.constant = {};
  }
}

FailureOr<LoopNest> NestBuilder::describe() {
  Indices indices;
  for (Size size : store.getView().getSizes())
    indices.push_back(addLoop(size, /*isReduction=*/false));
  accesses.push_back({store.getBuffer(),
                      getElementTypeOrSelf(store.getTensor()), store.getView(),
                      indices});
  FailureOr<Expression> value = visit(store.getTensor(), indices);
  if (failed(value))
    return failure();
  splitGroupedLoops();

  LoopNest nest;
  nest.store = store;
  nest.value = std::move(*value);
  for (const IndexedAccess &indexed : accesses) {
    FailureOr<Access> access = linearize(indexed);
    if (failed(access))
      return failure();
    nest.accesses.push_back(std::move(*access));
  }
  nest.sizes = llvm::map_to_vector(loops, std::mem_fn(&Loop::size));
  return nest;
}

/// Has a copy move two adjacent words as one element, if those are all that is
/// adjacent. That makes the packing of pairs a plain transposition.
static void copyPairsWhole(LoopNest &nest) {
  auto hasAlignedPairs = [&](const Access &access) {
    auto isEven = [](Size size) { return size.divide(2).has_value(); };
    // Only the buffers that allow for an overread are sure to be aligned.
    return access.mayOverread && access.elementType.isInteger(16) &&
           access.storageType == access.elementType &&
           access.strides.back() == 1 &&
           llvm::all_of(llvm::drop_end(access.strides), isEven) &&
           llvm::all_of(access.offset, isEven);
  };
  if (!nest.value.access || nest.sizes.empty() || nest.sizes.back() != 2 ||
      !llvm::all_of(nest.accesses, hasAlignedPairs))
    return;
  nest.sizes.pop_back();
  --nest.numParallelLoops;
  for (Access &access : nest.accesses) {
    access.elementType = access.storageType =
        IntegerType::get(nest.store.getContext(), 32);
    access.strides.pop_back();
    for (Size &size : llvm::concat<Size>(access.strides, access.offset))
      size = *size.divide(2);
  }
}

FailureOr<LoopNest> LoopNest::describe(exec::StoreOp store,
                                       ValueRange buffers) {
  return NestBuilder(store, buffers).describe();
}

FailureOr<LoopNest> LoopNest::build(exec::StoreOp store, ValueRange buffers,
                                    ArrayRef<RowRange> block) {
  NestBuilder builder(store, buffers);
  FailureOr<LoopNest> nest = builder.describe();
  if (succeeded(nest)) {
    builder.restrictTo(*nest, block);
    builder.orderLoops(*nest);
    copyPairsWhole(*nest);
  }
  return nest;
}
