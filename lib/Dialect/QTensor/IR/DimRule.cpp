//===- DimRule.cpp - Where each axis of an operand goes -------------------===//

#include "qtensor/Dialect/QTensor/IR/DimRule.h"

#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

using Kind = DimRule::Factor::Kind;
using Access = DimRule::OperandAxis::Access;

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

unsigned DimRule::addFactor(Size size, Kind kind) {
  factors.push_back({size, kind});
  return factors.size() - 1;
}

void DimRule::addResultAxis(ArrayRef<unsigned> axisFactors, StringAttr name) {
  Size size = axisFactors.empty() ? 1 : factors[axisFactors.front()].size;
  for (unsigned factor : axisFactors.drop_front(!axisFactors.empty()))
    size = size * factors[factor].size;
  result.emplace_back(axisFactors);
  resultAxes.push_back({size, name});
}

DimRule DimRule::forResult(ArrayRef<Axis> axes) {
  DimRule rule;
  for (Axis axis : axes)
    rule.addResultAxis(rule.addFactor(axis.size), axis.name);
  return rule;
}

SmallVectorImpl<DimRule::OperandAxis> &
DimRule::addAlignedOperand(ArrayRef<Axis> axes) {
  SmallVectorImpl<OperandAxis> &operand = operands.emplace_back();
  for (unsigned index : llvm::seq<unsigned>(axes.size()))
    operand.push_back({{index},
                       axes[index].size == factors[index].size
                           ? Access::Direct
                           : Access::Broadcast});
  return operand;
}

FailureOr<SmallVector<Axis>>
qtensor::broadcastAxes(Operation *op, ArrayRef<Axis> axes, ValueRange values) {
  auto broadcasts = [](Axis lhs, Axis rhs) {
    return lhs.size == rhs.size || lhs.size == 1 || rhs.size == 1;
  };
  SmallVector<Axis> whole(axes);
  for (Value value : values) {
    ArrayRef<Axis> next = getTensorType(value).getAxes();
    if (!llvm::equal(next, whole, broadcasts))
      return op->emitOpError() << "cannot broadcast shape "
                               << ArrayRef<Axis>(whole) << " with " << next;
    for (auto [soFar, axis] : llvm::zip_equal(whole, next))
      if (soFar.size == 1 && axis.size != 1)
        soFar = {axis.size};
  }
  return whole;
}

FailureOr<DimRule> qtensor::getBroadcastRule(Operation *op) {
  FailureOr<SmallVector<Axis>> axes =
      broadcastAxes(op, getTensorType(op->getOperand(0)).getAxes(),
                    op->getOperands().drop_front());
  if (failed(axes))
    return failure();
  DimRule rule = DimRule::forResult(*axes);
  for (Value operand : op->getOperands())
    rule.addAlignedOperand(getTensorType(operand).getAxes());
  return rule;
}

//===----------------------------------------------------------------------===//
// Where an axis goes
//===----------------------------------------------------------------------===//

std::optional<int64_t> DimRule::findResultAxis(unsigned factor) const {
  for (auto [axis, list] : llvm::enumerate(result))
    if (llvm::is_contained(list, factor))
      return axis;
  return std::nullopt;
}

std::optional<int64_t> DimRule::findSameAxis(ArrayRef<unsigned> list) const {
  std::optional<int64_t> axis =
      list.empty() ? std::nullopt : findResultAxis(list.front());
  return axis && ArrayRef(result[*axis]) == list ? axis : std::nullopt;
}

SmallVector<Axis> DimRule::inferResultAxes(ValueRange values) const {
  SmallVector<Axis> axes(resultAxes.begin(), resultAxes.end());
  SmallVector<int64_t> contested;
  for (auto [value, operand] : llvm::zip_equal(values, operands)) {
    for (auto [axis, use] :
         llvm::zip_equal(getTensorType(value).getAxes(), operand)) {
      std::optional<int64_t> target =
          axis.name ? findSameAxis(use.factors) : std::nullopt;
      // An axis that shrinks to size 1 loses its name, so that it broadcasts.
      if (!target || use.access == Access::Broadcast ||
          (axes[*target].size == 1 && axis.size != 1))
        continue;
      offerName(axes, *target, axis.name);
      // The parts of a concat may have different names, and the whole has none.
      if (use.access == Access::Remapped && axes[*target].name != axis.name)
        contested.push_back(*target);
    }
  }
  for (int64_t axis : contested)
    axes[axis].name = {};
  return axes;
}

//===----------------------------------------------------------------------===//
// The loop nest
//===----------------------------------------------------------------------===//

SmallVector<Size> DimRule::getReductionSizes() const {
  SmallVector<Size> sizes;
  for (Factor factor : factors)
    if (factor.kind == Kind::Reduction)
      sizes.push_back(factor.size);
  return sizes;
}

static std::optional<unsigned> findLoop(const DimRule &rule,
                                        ArrayRef<unsigned> list) {
  if (list.size() != 1 || rule.factors[list.front()].kind != Kind::Reduction)
    return rule.findSameAxis(list);
  return rule.result.size() +
         std::ranges::count(ArrayRef(rule.factors).take_front(list.front()),
                            Kind::Reduction, &DimRule::Factor::kind);
}

std::optional<unsigned> DimRule::getLoop(const OperandAxis &axis) const {
  return axis.access == Access::Direct ? findLoop(*this, axis.factors)
                                       : std::nullopt;
}

bool DimRule::isIndexedByLoops(unsigned operand) const {
  return llvm::all_of(operands[operand],
                      [&](const OperandAxis &axis) { return getLoop(axis); });
}

bool DimRule::isPadded() const {
  return llvm::any_of(windows, [](const Window &window) {
    return window.padLow != 0 || window.padHigh != 0;
  });
}

/// Returns the position along the factors `list`, in terms of the loops.
static AffineExpr getPosition(const DimRule &rule, ArrayRef<unsigned> list,
                              MLIRContext *context) {
  if (std::optional<unsigned> loop = findLoop(rule, list))
    return getAffineDimExpr(*loop, context);
  if (list.empty())
    return getAffineConstantExpr(0, context);
  int64_t size = rule.factors[list.back()].size.getStatic();
  if (list.size() > 1)
    return getPosition(rule, list.drop_back(), context) * size +
           getPosition(rule, list.back(), context);
  // The factor is one part of an axis of the result.
  int64_t axis = *rule.findResultAxis(list.front());
  AffineExpr position = getAffineDimExpr(axis, context);
  ArrayRef<unsigned> parts = rule.result[axis];
  for (; parts.back() != list.front(); parts = parts.drop_back())
    position = position.floorDiv(rule.factors[parts.back()].size.getStatic());
  return parts.size() == 1 ? position : position % size;
}

AffineMap DimRule::getIndexingMap(unsigned operand,
                                  MLIRContext *context) const {
  SmallVector<AffineExpr> indices;
  for (const OperandAxis &axis : operands[operand])
    indices.push_back(axis.access == Access::Broadcast
                          ? getAffineConstantExpr(0, context)
                          : getPosition(*this, axis.factors, context));
  if (operand == 0)
    for (const Window &window : windows)
      indices[window.axis] =
          indices[window.axis] * window.stride +
          getPosition(*this, window.tap, context) * window.dilation;
  return AffineMap::get(getNumLoops(), 0, indices, context);
}

SmallVector<AffineMap> DimRule::getIndexingMaps(MLIRContext *context) const {
  return llvm::map_to_vector(
      llvm::seq<unsigned>(operands.size()),
      [&](unsigned operand) { return getIndexingMap(operand, context); });
}

DimRule::SignedSums DimRule::sumOverReductions(unsigned operand,
                                               const TypedArray &values) const {
  ArrayRef<int64_t> shape = values.getShape();
  SmallVector<int64_t> sumShape(result.size(), 1), loops;
  for (auto [axis, size] : llvm::zip_equal(operands[operand], shape))
    if (size_t loop = loops.emplace_back(*getLoop(axis)); loop < result.size())
      sumShape[loop] = size;
  SmallVector<int64_t> sumStrides = computeStrides(sumShape);
  sumStrides.resize(getNumLoops(), 0);

  // The last axes make one run, along which the position of the sum has `step`.
  int64_t length = 1, step = 0;
  for (auto [size, loop] : llvm::reverse(llvm::zip_equal(shape, loops))) {
    if (length == 1)
      step = sumStrides[loop];
    else if (size != 1 && sumStrides[loop] != step * length)
      break;
    length *= size;
  }
  SignedSums sums{NDArray(sumShape), NDArray(sumShape)};
  MutableArrayRef<double> positive = sums.positive.getValues(),
                          negative = sums.negative.getValues();
  values.forEachChunk(length, [&](int64_t first, ArrayRef<double> chunk) {
    int64_t sum = 0;
    for (auto [size, loop] : llvm::reverse(llvm::zip_equal(shape, loops)))
      sum += std::exchange(first, first / size) % size * sumStrides[loop];
    for (; !chunk.empty(); sum += step) {
      double total = 0, magnitude = 0;
      for (double term : chunk.take_front(step == 0 ? chunk.size() : 1)) {
        total += term;
        magnitude += std::abs(term);
      }
      positive[sum] += (total + magnitude) / 2;
      negative[sum] += (total - magnitude) / 2;
      chunk = chunk.drop_front(step == 0 ? chunk.size() : 1);
    }
  });
  return sums;
}

//===----------------------------------------------------------------------===//
// Printing
//===----------------------------------------------------------------------===//

static std::string getFactorName(unsigned factor) {
  constexpr StringLiteral kLetters = "ijklmnopqrstuvwxyz";
  return factor < kLetters.size() ? kLetters.substr(factor, 1).str()
                                  : "f" + std::to_string(factor);
}

static void printFactors(raw_ostream &os, ArrayRef<unsigned> list) {
  os << (list.empty() ? "1"
                      : llvm::join(llvm::map_range(list, getFactorName), " "));
}

raw_ostream &qtensor::operator<<(raw_ostream &os, const DimRule &rule) {
  os << '(';
  llvm::interleaveComma(rule.operands, os, [&](const auto &operand) {
    os << '[';
    llvm::interleaveComma(operand, os, [&](const DimRule::OperandAxis &axis) {
      printFactors(os, axis.access == Access::Broadcast ? ArrayRef<unsigned>()
                                                        : axis.factors);
      os << (axis.access == Access::Remapped ? "'" : "");
    });
    os << ']';
  });
  os << ") -> [";
  llvm::interleaveComma(rule.result, os, [&](ArrayRef<unsigned> list) {
    printFactors(os, list);
  });
  os << "] {";
  llvm::interleaveComma(llvm::enumerate(rule.factors), os, [&](auto entry) {
    constexpr std::array kKinds{"", "reduction ", "opaque "};
    os << kKinds[llvm::to_underlying(entry.value().kind)]
       << getFactorName(entry.index()) << " = " << entry.value().size;
  });
  return os << '}';
}
