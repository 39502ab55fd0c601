//===- DimRules.cpp - The dimension rule of each op -----------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

bool DimRule::isPadded() const {
  return llvm::any_of(llvm::concat<const int64_t>(padLow, padHigh),
                      [](int64_t amount) { return amount != 0; });
}

std::optional<unsigned> DimRule::getLoop(unsigned operand, int64_t axis) const {
  auto dim = dyn_cast<AffineDimExpr>(operandMaps[operand].getResult(axis));
  bool isShifted =
      operand == 0 && !padLow.empty() && (padLow[axis] || padHigh[axis]);
  if (!dim || isShifted)
    return std::nullopt;
  return dim.getPosition();
}

NDArray DimRule::sumOverReductions(unsigned operand,
                                   const NDArray &values) const {
  SmallVector<int64_t> shape(getNumLoops(), 1);
  SmallVector<unsigned> loops;
  for (auto [axis, size] : llvm::enumerate(values.getShape()))
    shape[loops.emplace_back(operandMaps[operand].getDimPosition(axis))] = size;
  NDArray sums(ArrayRef(shape).take_front(resultAxes.size()));
  SmallVector<int64_t> loopIndex(shape.size(), 0);
  const double *value = values.getValues().data();
  forEachIndex(values.getShape(), [&](ArrayRef<int64_t> index) {
    for (auto [loop, position] : llvm::zip(loops, index))
      loopIndex[loop] = position;
    sums.at(loopIndex) += *value++;
  });
  return sums;
}

/// An axis that shrinks to size 1 loses its name, so that it broadcasts.
static void resize(Axis &axis, Size size) {
  if (size == 1 && axis.size != 1)
    axis.name = {};
  axis.size = size;
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

/// Widens `result` to take in `axes`, as operands of `op` broadcast.
static LogicalResult broadcastInto(Operation *op, MutableArrayRef<Axis> result,
                                   ArrayRef<Axis> axes) {
  auto broadcasts = [](Axis lhs, Axis rhs) {
    return lhs.size == rhs.size || lhs.size == 1 || rhs.size == 1;
  };
  if (!llvm::equal(axes, result, broadcasts))
    return op->emitOpError() << "cannot broadcast shape "
                             << ArrayRef<Axis>(result) << " with " << axes;
  for (auto [index, axis] : llvm::enumerate(axes)) {
    if (axis.size != 1 && result[index].size == 1)
      result[index] = {axis.size};
    if (axis.size == result[index].size)
      offerName(result, index, axis.name);
  }
  return success();
}

/// Returns the rule of an op whose operands all broadcast with `axes`.
static FailureOr<DimRule> broadcastOperands(Operation *op,
                                            ArrayRef<Axis> axes) {
  MLIRContext *context = op->getContext();
  DimRule rule;
  llvm::append_range(rule.resultAxes, axes);
  for (Value operand : op->getOperands())
    if (failed(broadcastInto(op, rule.resultAxes,
                             getTensorType(operand).getAxes())))
      return failure();

  for (Value operand : op->getOperands()) {
    SmallVector<AffineExpr> indices;
    for (auto [index, axis] : llvm::enumerate(getTensorType(operand).getAxes()))
      indices.push_back(axis.size == rule.resultAxes[index].size
                            ? getAffineDimExpr(index, context)
                            : getAffineConstantExpr(0, context));
    rule.operandMaps.push_back(
        AffineMap::get(rule.getNumLoops(), 0, indices, context));
  }
  return rule;
}

FailureOr<DimRule> qtensor::getBroadcastRule(Operation *op) {
  return broadcastOperands(op, getTensorType(op->getOperand(0)).getAxes());
}

FailureOr<DimRule> BroadcastOp::getDimRule() {
  return broadcastOperands(*this, getType().getAxes());
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

template <typename OpTy>
static LogicalResult verifyWindow(OpTy op, ArrayRef<int64_t> window) {
  // Far beyond any real window, and small enough that no product overflows.
  constexpr int64_t kMaxValue = int64_t{1} << 30;
  auto verify = [&](StringRef what, ArrayRef<int64_t> values,
                    int64_t least) -> LogicalResult {
    if (values.size() != window.size())
      return op.emitOpError() << "needs one " << what << " for each of "
                              << window.size() << " axes";
    for (int64_t value : values)
      if (value < least || value > kMaxValue)
        return op.emitOpError() << "needs a " << what << " from " << least
                                << " to " << kMaxValue << ", but got " << value;
    return success();
  };
  return failure(failed(verify("window size", window, 1)) ||
                 failed(verify("stride", op.getStrides(), 1)) ||
                 failed(verify("dilation", op.getDilations(), 1)) ||
                 failed(verify("padding", op.getPadLow(), 0)) ||
                 failed(verify("padding", op.getPadHigh(), 0)));
}

/// Returns the loops of `window` sliding over the last axes of `op`'s input,
/// with a reduction loop for each of its axes, and appends the input's indices
/// to `indices`. The maps are left to the caller.
template <typename OpTy>
static FailureOr<DimRule> getWindowLoops(OpTy op, ArrayRef<int64_t> window,
                                         SmallVectorImpl<AffineExpr> &indices) {
  QTensorType input = op.getInput().getType();
  int64_t rank = input.getRank();
  int64_t firstAxis = rank - std::ssize(window);
  if (firstAxis < 0)
    return op.emitOpError() << "has a window of " << window.size()
                            << " axes, but the shape is " << input.getAxes();
  if (failed(verifyWindow(op, window)))
    return failure();

  DimRule rule;
  llvm::append_range(rule.resultAxes, input.getAxes());
  rule.padLow.assign(firstAxis, 0);
  rule.padHigh.assign(firstAxis, 0);
  llvm::append_range(rule.padLow, op.getPadLow());
  llvm::append_range(rule.padHigh, op.getPadHigh());
  for (int64_t axis = 0; axis < rank; ++axis)
    indices.push_back(getAffineDimExpr(axis, op.getContext()));

  for (auto [index, taps, stride, dilation] :
       llvm::enumerate(window, op.getStrides(), op.getDilations())) {
    size_t axis = firstAxis + index;
    rule.reductionSizes.push_back(taps);
    int64_t padding = rule.padLow[axis] + rule.padHigh[axis];
    if (taps == 1 && stride == 1 && padding == 0)
      continue;
    int64_t extent = (taps - 1) * dilation + 1;
    Size padded = rule.resultAxes[axis].size + padding;
    if (extent > padded.getUpperBound())
      return op.emitOpError()
             << "has a window of extent " << extent << ", but axis " << axis
             << " has only " << padded << " positions, padding included";
    resize(rule.resultAxes[axis], (padded - extent + stride).floorDiv(stride));
    indices[axis] = indices[axis] * stride +
                    getAffineDimExpr(rank + index, op.getContext()) * dilation;
  }
  return rule;
}

FailureOr<DimRule> PoolOp::getDimRule() {
  SmallVector<AffineExpr> indices;
  FailureOr<DimRule> rule = getWindowLoops(*this, getWindow(), indices);
  if (succeeded(rule))
    rule->operandMaps = {
        AffineMap::get(rule->getNumLoops(), 0, indices, getContext())};
  return rule;
}

FailureOr<DimRule> ReduceOp::getDimRule() {
  DimRule rule;
  llvm::append_range(rule.resultAxes, getInput().getType().getAxes());
  SmallVector<unsigned> loops =
      llvm::to_vector(llvm::seq<unsigned>(rule.resultAxes.size()));
  int64_t least = 0;
  for (int64_t axis : getAxes()) {
    if (axis < least || axis >= std::ssize(loops))
      return emitOpError() << "needs ascending axes of the shape "
                           << getInput().getType().getAxes();
    least = axis + 1;
    loops[axis] = rule.getNumLoops();
    rule.reductionSizes.push_back(rule.resultAxes[axis].size);
    resize(rule.resultAxes[axis], 1);
  }
  rule.operandMaps = {AffineMap::getMultiDimMapWithTargets(
      rule.getNumLoops(), loops, getContext())};
  return rule;
}

FailureOr<DimRule> ConvOp::getDimRule() {
  QTensorType input = getInput().getType(), weight = getWeight().getType();
  int64_t rank = input.getRank();
  if (rank < 2 || weight.getRank() != rank ||
      !weight.getNumElements().isStatic())
    return emitOpError() << "needs an input and a static weight of one rank, "
                            "but their shapes are "
                         << input.getAxes() << " and " << weight.getAxes();
  SmallVector<int64_t> weightShape = weight.getShape();
  int64_t outputs = weightShape[0], groupChannels = weightShape[1];
  int64_t groups = getGroups();
  if (groups < 1 || outputs % groups != 0)
    return emitOpError() << "cannot split " << outputs << " outputs into "
                         << groups << " groups";
  if (input.getSize(1) != Size(groups) * groupChannels)
    return emitOpError() << "expects " << Size(groups) * groupChannels
                         << " input channels, but the input's shape is "
                         << input.getAxes();

  SmallVector<AffineExpr> indices;
  FailureOr<DimRule> rule =
      getWindowLoops(*this, ArrayRef(weightShape).drop_front(2), indices);
  if (failed(rule))
    return failure();
  rule->resultAxes[1] = {outputs};
  offerName(rule->resultAxes, 1, weight.getAxes().front().name);
  rule->reductionSizes.push_back(groupChannels);

  MLIRContext *context = getContext();
  unsigned numLoops = rule->getNumLoops();
  AffineExpr output = getAffineDimExpr(1, context);
  AffineExpr channel = getAffineDimExpr(numLoops - 1, context);
  AffineExpr group = output.floorDiv(outputs / groups);
  if (groups == 1)
    indices[1] = channel;
  else if (groupChannels == 1)
    indices[1] = group;
  else
    indices[1] = group * groupChannels + channel;

  SmallVector<AffineExpr> weightIndices{output, channel};
  for (int64_t tap = rank; tap < numLoops - 1; ++tap)
    weightIndices.push_back(getAffineDimExpr(tap, context));
  rule->operandMaps = {AffineMap::get(numLoops, 0, indices, context),
                       AffineMap::get(numLoops, 0, weightIndices, context)};
  return rule;
}

//===----------------------------------------------------------------------===//
// Contraction
//===----------------------------------------------------------------------===//

static bool areDistinctLetters(StringRef letters) {
  return llvm::all_of(letters, [&](char letter) {
    return llvm::isAlpha(letter) && letters.count(letter) == 1;
  });
}

FailureOr<DimRule> ContractOp::getDimRule() {
  auto [operandLetters, result] = getEquation().split("->");
  auto [lhs, rhs] = operandLetters.split(',');
  std::string loops = result.str();
  llvm::copy_if(lhs, std::back_inserter(loops), [&](char letter) {
    return rhs.contains(letter) && !result.contains(letter);
  });
  auto covers = [](StringRef all, StringRef some) {
    return some.find_first_not_of(all) == StringRef::npos;
  };
  if (!getEquation().contains("->") || !areDistinctLetters(lhs) ||
      !areDistinctLetters(rhs) || !areDistinctLetters(result) ||
      !covers(operandLetters, result) || !covers(loops, lhs) ||
      !covers(loops, rhs))
    return emitOpError() << "has a malformed equation " << getEquationAttr();

  DimRule rule;
  SmallVector<Axis> axes(loops.size(), Axis{0});
  for (auto [operand, letters] :
       llvm::zip_equal(getOperands(), std::array{lhs, rhs})) {
    QTensorType type = getTensorType(operand);
    if (type.getRank() != std::ssize(letters))
      return emitOpError() << "has letters \"" << letters
                           << "\" for an operand of shape " << type.getAxes();
    SmallVector<unsigned> positions;
    for (auto [letter, axis] : llvm::zip_equal(letters, type.getAxes())) {
      size_t loop = positions.emplace_back(loops.find(letter));
      if (axes[loop].size != 0 && axes[loop].size != axis.size)
        return emitOpError() << "needs equal sizes for '" << letter << "' in "
                             << getEquationAttr() << ", but the shapes are "
                             << getLhs().getType().getAxes() << " and "
                             << getRhs().getType().getAxes();
      axes[loop].size = axis.size;
      offerName(axes, loop, axis.name);
    }
    rule.operandMaps.push_back(AffineMap::getMultiDimMapWithTargets(
        loops.size(), positions, getContext()));
  }
  llvm::append_range(rule.resultAxes, ArrayRef(axes).take_front(result.size()));
  for (Axis axis : ArrayRef(axes).drop_front(result.size()))
    rule.reductionSizes.push_back(axis.size);
  return rule;
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

void qtensor::carryNames(ArrayRef<Axis> input, MutableArrayRef<Axis> result) {
  // An axis stays whole if it keeps its size, and the number of elements before
  // it. Neighbours of size 1 share both, so their number must stay the same.
  auto findPlaces = [](ArrayRef<Axis> axes) {
    SmallVector<std::pair<Size, Size>> places;
    Size before;
    for (Axis axis : axes) {
      places.emplace_back(before, axis.size);
      before = before * axis.size;
    }
    return places;
  };
  auto from = findPlaces(input), to = findPlaces(result);
  for (auto [index, place] : llvm::enumerate(from)) {
    if (llvm::count(from, place) != llvm::count(to, place))
      continue;
    ptrdiff_t shift = (llvm::find(to, place) - to.begin()) -
                      (llvm::find(from, place) - from.begin());
    offerName(result, index + shift, input[index].name);
  }
}

FailureOr<DimRule> TransposeOp::getDimRule() {
  ArrayRef<Axis> axes = getInput().getType().getAxes();
  ArrayRef<int64_t> permutation = getPermutation();
  if (!std::ranges::is_permutation(
          permutation, llvm::to_vector(llvm::seq(std::ssize(axes)))))
    return emitOpError() << "needs a permutation of " << axes.size() << " axes";
  DimRule rule;
  rule.resultAxes = applyPermutation(axes, permutation);
  SmallVector<unsigned> loops(
      ArrayRef<int64_t>(invertPermutationVector(permutation)));
  rule.operandMaps = {
      AffineMap::getMultiDimMapWithTargets(axes.size(), loops, getContext())};
  return rule;
}

/// Checks that `op` can cut or join `value` along `axis`.
static LogicalResult verifyAxis(Operation *op, Value value, int64_t axis) {
  QTensorType type = getTensorType(value);
  if (axis >= type.getRank())
    return op->emitOpError() << "needs an axis " << axis
                             << ", but the shape is " << type.getAxes();
  return success();
}

FailureOr<SmallVector<Axis>> GatherOp::inferAxes() {
  if (failed(verifyAxis(*this, getInput(), getAxis())))
    return failure();
  SmallVector<Axis> axes(getInput().getType().getAxes());
  StringAttr name = std::exchange(axes[getAxis()], Axis()).name;
  if (failed(broadcastInto(*this, axes, getIndices().getType().getAxes())))
    return failure();
  // An axis that is only flipped, padded or resized is still the same one.
  if (getIndices().getDefiningOp<ConstantOp>() && axes[getAxis()].size != 1)
    offerName(axes, getAxis(), name);
  return axes;
}

bool SliceOp::isStatic() {
  return getStart().isStatic() && getCount().isStatic() &&
         getInput().getType().getSize(getAxis()).isStatic();
}

std::optional<Size> SliceOp::getRoom() {
  std::optional<Size> rest =
      getInput().getType().getSize(getAxis()).getRoomBeyond(getStart());
  return rest ? rest->ceilDiv(std::min(getStep(), kMaxElements))
                    .getRoomBeyond(getCount())
              : rest;
}

FailureOr<SmallVector<Axis>> SliceOp::inferAxes() {
  if (failed(verifyAxis(*this, getInput(), getAxis())))
    return failure();
  SmallVector<Axis> axes(getInput().getType().getAxes());
  auto isWithin = [](Size size, int64_t least) {
    return size.getFactor() >= least && size.getUpperBound() <= kMaxElements;
  };
  if (!isWithin(getStart(), 0) || !isWithin(getCount(), 1))
    return emitOpError("needs a start from 0 and a count from 1, within the "
                       "limit of a tensor");
  if (std::optional<Size> room = getRoom(); !room || room->getUpperBound() < 0)
    return emitOpError() << (isStatic() ? "reads" : "may read")
                         << " past the end of an axis of size "
                         << axes[getAxis()].size << ": it takes " << getCount()
                         << " from position " << getStart();
  resize(axes[getAxis()], getCount());
  return axes;
}

FailureOr<SmallVector<Axis>> ConcatOp::inferAxes() {
  if (getInputs().empty())
    return emitOpError("needs at least one input");
  ArrayRef<Axis> first = getTensorType(getInputs().front()).getAxes();
  SmallVector<Axis> axes(first);
  Size total = 0;
  for (Value input : getInputs()) {
    if (failed(verifyAxis(*this, input, getAxis())))
      return failure();
    QTensorType type = getTensorType(input);
    total = total + type.getSize(getAxis());
    axes[getAxis()].size = type.getSize(getAxis());
    if (!llvm::equal(axes, type.getAxes(),
                     [](Axis lhs, Axis rhs) { return lhs.size == rhs.size; }))
      return emitOpError() << "cannot join shapes " << first << " and "
                           << type.getAxes() << " along axis " << getAxis();
    for (auto [index, axis] : llvm::enumerate(type.getAxes()))
      offerName(axes, index, axis.name);
  }
  Axis &joined = axes[getAxis()];
  joined.size = total;
  for (Value input : getInputs())
    if (StringAttr own = getTensorType(input).getAxes()[getAxis()].name;
        own && own != joined.name)
      joined.name = {};
  return axes;
}
