//===- Table.cpp - A function between quantizers, as a table --------------===//

#include "Table.h"

#include "../MonotonicOp.h"
#include "Rescaler.h"

using namespace mlir;
using namespace mlir::qtensor;

/// These keep the search linear in the program, and a table within a cache.
constexpr size_t kMaxSteps = 256;
constexpr int64_t kMaxEntries = 1 << 20;

/// Whether `value` is a constant, perhaps quantized or broadcast.
static bool isConstant(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<BroadcastOp, QuantizeOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<ConstantOp>(op);
}

static NDArray getConstantValues(Value value) {
  auto quantize = value.getDefiningOp<QuantizeOp>();
  if (!quantize)
    return *getUnbroadcastElements(value);
  QuantizerAttr quantizer = quantize.getQuantizer();
  NDArray counts =
      quantizer.quantize(*getConstantElements(quantize.getInput()));
  return counts * quantizer.getGrid().eps.getSteps(counts.getRank());
}

/// Walks up from `value`, and fails at a second source.
bool Table::collect(Value value, bool stopsAtGrids) {
  if (value == source || steps.contains(value))
    return true;
  Operation *op = value.getDefiningOp();
  if (!isConstant(value)) {
    if (!isPointwise(op) || (stopsAtGrids && isNarrow(getGrid(value))))
      return !std::exchange(source, value) && isNarrow(getGrid(value));
    if (++numVisited > kMaxSteps ||
        !llvm::all_of(op->getOperands(), [&](Value operand) {
          return collect(operand, stopsAtGrids);
        }))
      return false;
  }
  steps.insert(value);
  return true;
}

bool Table::chooseAxis() {
  SmallVector<int64_t> shape = root.getType().getShape();
  SmallVector<int64_t> channels(shape.size(), 1);
  for (const EpsFactor &factor : getGrid(source).eps.getFactors())
    if (factor.axis)
      channels[*factor.axis] = factor.steps.size();
  if (std::optional<int64_t> own = root.getQuantizer().getAxis())
    channels[*own] = shape[*own];
  for (Value step : llvm::make_filter_range(steps, isConstant)) {
    if (auto broadcast = step.getDefiningOp<BroadcastOp>())
      step = broadcast.getInput();
    for (auto [size, own] :
         llvm::zip_equal(channels, getTensorType(step).getShape()))
      size = std::max(size, own);
  }
  axis = llvm::find(llvm::reverse(channels), 1).base() - channels.begin() - 1;
  return axis >= 0 &&
         getTensorType(source).getSizes() == root.getType().getSizes() &&
         ShapedType::getNumElements(channels) <=
             kMaxEntries / getGrid(source).range.getCount();
}

std::optional<Table> Table::match(QuantizeOp root) {
  // A sum of two tensors can be the source too, if its own grid is narrow.
  for (bool stopsAtGrids : {false, true}) {
    Table table(root);
    if (table.collect(root.getInput(), stopsAtGrids) && table.source &&
        table.chooseAxis())
      return table;
  }
  return std::nullopt;
}

bool Table::isAffine() const {
  if (QuantizeOp(root).getQuantizer().getRounding() != Rounding::NearestEven)
    return false;
  return llvm::all_of(steps, [](Value step) {
    Operation *op = step.getDefiningOp();
    if (isa<MulOp>(op))
      return llvm::any_of(op->getOperands(), isConstant);
    if (isa<DivOp>(op))
      return isConstant(op->getOperand(1));
    return isConstant(step) || joinsRescale(op);
  });
}

Operation *Table::getOrigin() const {
  Operation *op = source.getDefiningOp();
  while (op && getCopiedOperands(op).size() == 1)
    op = getCopiedOperands(op).front().get().getDefiningOp();
  return op;
}

bool Table::normalizesInput() const {
  Operation *op = getOrigin();
  return !steps.empty() && isa_and_present<DequantizeOp>(op) &&
         isa<BlockArgument>(op->getOperand(0));
}

bool Table::hasWideIntegers() const {
  return llvm::any_of(steps, [](Value step) {
    return getGrid(step).hasWholeSteps() && getGrid(step).isTooWideForF32();
  });
}

Table::Results Table::evaluate(Interval range) const {
  int64_t rank = getTensorType(source).getRank();
  auto counts =
      llvm::to_vector_of<double>(llvm::seq_inclusive(range.low, range.high));
  NDArray values = NDArray::alongAxis(rank, axis, counts) *
                   getGrid(source).eps.getSteps(rank);
  DenseMap<Value, NDArray> exact{{source, values}},
      written{{source, values.roundToF32()}};
  auto apply = [](Value step, const DenseMap<Value, NDArray> &known) {
    if (isConstant(step))
      return getConstantValues(step);
    Operation *op = step.getDefiningOp();
    return evaluatePointwise(
        op, llvm::map_to_vector<0>(op->getOperands(), [&](Value operand) {
          return known.at(operand);
        }));
  };
  bool isInIntegers = hasWideIntegers();
  for (Value step : steps) {
    NDArray inF32 =
        isInIntegers ? apply(step, exact) : apply(step, written).roundToF32();
    // Which side of a jump a value lies on is for the model's own bits to say.
    bool jumps = hasAnyTrait<IsDiscontinuous>(step.getDefiningOp());
    NDArray precise = jumps ? inF32 : apply(step, exact);
    exact[step] = std::move(precise);
    written[step] = std::move(inF32);
  }
  Value result = QuantizeOp(root).getInput();
  return {exact.at(result), written.at(result)};
}

bool Table::breaksTies() const {
  // The model's bits of a sum depend on its terms, which a table does not see.
  if (!isa_and_present<QuantizeOp, DequantizeOp>(getOrigin()))
    return false;
  QuantizerAttr quantizer = QuantizeOp(root).getQuantizer();
  int64_t rank = getTensorType(source).getRank();
  Results results = evaluate(getGrid(source).range);
  NDArray exact = results.exact / quantizer.getGrid().eps.getSteps(rank);
  NDArray zeroPoints = quantizer.getZeroPoints(rank);
  exact = exact.broadcastTo((exact + zeroPoints).getShape());
  NDArray written =
      quantizer.quantize(results.written.broadcastTo(exact.getShape()));
  NDArray codes = written + zeroPoints;
  bool evensCodes = quantizer.getFormula() != Formula::RoundThenShift;
  return llvm::any_of(
      llvm::zip_equal(exact.getValues(), written.getValues(),
                      codes.getValues()),
      [&](auto entry) {
        auto [steps, count, code] = entry;
        // A tie that lies beyond the codes goes to their end either way.
        double other = code + 2 * (steps - count);
        return std::abs(steps - count) == 0.5 &&
               std::fmod(evensCodes ? code : count, 2) != 0 &&
               static_cast<double>(quantizer.getMinCode()) <= other &&
               other <= static_cast<double>(quantizer.getMaxCode());
      });
}

NDArray Table::computeEntries(Interval range) const {
  QuantizerAttr quantizer = QuantizeOp(root).getQuantizer();
  int64_t rank = getTensorType(source).getRank();
  Results results = evaluate(range);
  NDArray exact = results.exact / quantizer.getGrid().eps.getSteps(rank);
  NDArray zeroPoints = quantizer.getZeroPoints(rank);
  auto getExactCounts = [&](double margin) {
    return NDArray::zip(exact, zeroPoints, [&](double x, double zeroPoint) {
      double code = roundAs(quantizer.getRounding(), x + margin) + zeroPoint;
      auto low = static_cast<double>(quantizer.getMinCode());
      auto high = static_cast<double>(quantizer.getMaxCode());
      return (code > low ? std::min(code, high) : low) - zeroPoint;
    });
  };

  if (hasWideIntegers())
    return getExactCounts(/*margin=*/0);
  // Near a boundary either code is right, so an entry is what the model's own
  // f32 arithmetic gives, unless that is further from the exact result.
  NDArray least = getExactCounts(-kRoundingTolerance / 2);
  NDArray written =
      quantizer.quantize(results.written.broadcastTo(least.getShape()));
  return NDArray::zip(NDArray::zip(written, least, getMaximum),
                      getExactCounts(kRoundingTolerance / 2), getMinimum);
}
