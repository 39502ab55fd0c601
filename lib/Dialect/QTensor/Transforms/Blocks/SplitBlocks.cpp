//===- SplitBlocks.cpp - The laws of an eps by block ----------------------===//

#include "../Eps/InferGrid.h"
#include "BlockedTensor.h"
#include "BlockedWeights.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include <numeric>

namespace mlir::qtensor {
#define GEN_PASS_DEF_SPLITBLOCKSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Fewer weights with a step for each row are as well kept in float.
constexpr int64_t kLeastPackedWeights = 1 << 16;

/// Erases `op`, and the ops that only it has needed. Later passes would make
/// floats of all weights that are left.
static void eraseWithSources(Operation *op) {
  for (SmallVector<Operation *> dead{op}; !dead.empty();) {
    Operation *next = dead.pop_back_val();
    SetVector<Operation *> sources;
    for (Value operand : next->getOperands())
      sources.insert(operand.getDefiningOp());
    next->erase();
    llvm::copy_if(sources, std::back_inserter(dead), [](Operation *source) {
      return source && isQTensorOp(source) && isOpTriviallyDead(source);
    });
  }
}

namespace {
/// Builds the ops that take the place of one.
class BlockBuilder : public TensorBuilder {
public:
  explicit BlockBuilder(Operation *op)
      : TensorBuilder(op), op(op), before(op->getPrevNode()) {}

  Value constant(const NDArray &values) {
    return ConstantOp::create(builder, values, builder.getF32Type(),
                              Grid::none());
  }
  /// Returns the codes and the zero points, as constants.
  std::pair<Value, Value> constants(const UnsignedCodes &weights) {
    Grid grid = Grid::get(getUnitEps(), {0, weights.largestCode});
    return {ConstantOp::create(builder, weights.codes, grid),
            indices(weights.zeroPoints)};
  }
  /// Returns the signed bytes that are `zeroPoint` more than the counts of
  /// `reals`.
  Value bytes(Value reals, int64_t zeroPoint);

  void replaceWith(Value result) {
    for (Operation *added = before ? before->getNextNode()
                                   : &op->getBlock()->front();
         added != op; added = added->getNextNode())
      inferGrid(added);
    result.setType(op->getResult(0).getType());
    op->replaceAllUsesWith(ValueRange(result));
    eraseWithSources(op);
  }

private:
  EpsAttr getUnitEps() { return EpsAttr::getPerTensor(getContext(), 1); }

  Operation *op, *before;
};

/// The input of a matmul, whose last axis is summed over. It stands for
/// `(counts + offsets) * steps`, where those that are null are left out.
struct Input {
  Value counts;
  std::optional<BlockedTensor> offsets = {}, steps = {};
  /// If the counts fit in signed bytes, what those add to them.
  std::optional<int64_t> zeroPoint = {};

  static Input analyze(Value tensor);
};
} // namespace

Value BlockBuilder::bytes(Value reals, int64_t zeroPoint) {
  reals = getUnreshaped(reals);
  Grid grid = getGrid(reals);
  grid.zeroPoint = zeroPoint;
  auto type = QTensorType::get(getTensorType(reals).getAxes(),
                               builder.getI8Type(), grid);
  // A quantizer with a run-time step may as well give these codes at once.
  auto quantize = reals.getDefiningOp<QuantizeOp>();
  Value codes = quantize && grid.hasUnitSteps()
                    ? builder.clone(*quantize)->getResult(0)
                    : EncodeOp::create(builder, type, reals)->getResult(0);
  codes.setType(type);
  return builder.createOrFold<ReinterpretOp>(
      type.withGrid(Grid::get(getUnitEps(), grid.getCodeRange())), codes);
}

/// Returns what makes signed bytes of the counts of `reals`, if anything does.
static std::optional<int64_t> findZeroPoint(Value reals) {
  Grid grid = getGrid(getUnreshaped(reals));
  Interval range = grid.range.hull({});
  if (!grid || !grid.eps.getPerTensorStep() || range.getCount() > UINT8_MAX + 1)
    return std::nullopt;
  return std::clamp<int64_t>(0, INT8_MIN - range.low, INT8_MAX - range.high);
}

Input Input::analyze(Value tensor) {
  int64_t axis = getTensorType(tensor).getRank() - 1;
  int64_t length = getTensorType(tensor).getShape().back();
  Input input{tensor};
  if ((input.steps = BlockedTensor::matchSteps(tensor, axis)))
    input.counts = input.steps->counts;
  bool hasBlocks = input.steps && input.steps->getBlockSize() != length;
  if (!hasBlocks && !findZeroPoint(input.counts)) {
    input.offsets = BlockedTensor::matchOffsets(
        input.counts, getTensorType(input.counts).getRank() - 1);
    if (input.offsets && input.offsets->getBlockSize() != length)
      return {tensor};
    if (input.offsets)
      input.counts = input.offsets->counts;
  }
  input.zeroPoint = findZeroPoint(input.counts);
  // An offset leaves the sum only if the same step follows it all along.
  return !input.zeroPoint || (hasBlocks && input.zeroPoint != 0) ? Input{tensor}
                                                                 : input;
}

/// Returns `input @ weights^T`. `codes` are those of the weights.
static Value emitProduct(BlockBuilder &b, Value tensor, const Input &input,
                         BlockedWeights weights, const UnsignedCodes &codes) {
  SmallVector<Size> rows = getTensorType(tensor).getSizes();
  int64_t length = rows.pop_back_val().getStatic();
  int64_t blocks = weights.getNumBlocks(), terms = weights.getBlockSize();
  auto reshapeRows = [&](Value own, ArrayRef<Size> last) {
    return b.reshape(own,
                     llvm::to_vector(llvm::concat<const Size>(rows, last)));
  };
  auto spread = [&](const BlockedTensor &own, int64_t parts) {
    return b.broadcastTo(own.parameters, own.getParameterSizes(parts));
  };

  // What is the same for all blocks is applied once, to the result.
  NDArray columnSteps = NDArray::scalar(3, 1);
  if (weights.steps.getShape()[1] == 1)
    std::swap(columnSteps, weights.steps);
  bool hasBlockSteps = input.steps && input.steps->getBlockSize() != length;
  Value inputSteps =
      hasBlockSteps ? reshapeRows(spread(*input.steps,
                                         input.steps->getBlockSize() / terms),
                                  {blocks, 1})
                    : b.constant(NDArray::scalar(std::ssize(rows) + 2, 1));
  Value counts =
      input.zeroPoint ? b.bytes(input.counts, *input.zeroPoint) : tensor;
  auto [stored, zeroPoints] = b.constants(codes);
  Value result = b.create<ContractBlocksOp>(
      reshapeRows(counts, {blocks, terms}), inputSteps, stored, zeroPoints,
      b.constant(weights.steps));

  // sum((q + c) * w) is sum(q * w) + c * sum(w).
  auto addTotals = [&](Value terms) {
    int64_t rank = getTensorType(result).getRank();
    result = b.create<AddOp>(
        result, b.unsqueeze(terms, 0, rank - getTensorType(terms).getRank()));
  };
  if (input.zeroPoint.value_or(0) != 0)
    addTotals(b.constant(weights.sumRows().map([&](double total) {
      return total * static_cast<double>(-*input.zeroPoint);
    })));
  if (input.offsets)
    addTotals(
        b.mul(b.create<DropEpsOp>(reshapeRows(spread(*input.offsets, 1), {1})),
              b.constant(weights.sumRows())));
  if (input.zeroPoint)
    columnSteps =
        columnSteps *
        NDArray::scalar(
            3, *getGrid(getUnreshaped(input.counts)).eps.getPerTensorStep());
  if (columnSteps.getSplatValue() != 1)
    result =
        b.mul(result, b.constant(columnSteps.reshape({columnSteps.size()})));
  if (!input.steps || hasBlockSteps)
    return result;
  return b.scale(result, getUnreshaped(tensor) == tensor
                             ? input.steps->parameters
                             : reshapeRows(spread(*input.steps, 1), {1}));
}

/// Whether 32 bits hold any sum of `terms` products of `codes` and signed
/// bytes.
static bool sumsFit(const UnsignedCodes &codes, int64_t terms) {
  double largestCount = UINT8_MAX + codes.zeroPoints.getMagnitude();
  return largestCount * -INT8_MIN * static_cast<double>(terms) <= INT32_MAX;
}

/// Tries operand number `side` of `op` as the weights.
static bool splitContraction(ContractOp op, unsigned side) {
  auto [lhs, rhs, result] = op.getLetters();
  StringRef inputLetters = side == 1 ? lhs : rhs,
            letters = side == 1 ? rhs : lhs;
  size_t summed = letters.find_first_not_of(result);
  if (letters.size() != 2 || summed == StringRef::npos ||
      inputLetters.contains(letters[1 - summed]))
    return false;
  std::optional<BlockedWeights> weights =
      BlockedWeights::read(op->getOperand(side), static_cast<int64_t>(summed));
  if (!weights)
    return false;

  BlockBuilder b(op);
  std::string order = inputLetters.str();
  size_t axis = order.find(letters[summed]);
  order.erase(axis, 1).push_back(letters[1 - summed]);
  Value tensor = b.moveAxis(op->getOperand(1 - side),
                            static_cast<int64_t>(axis), std::ssize(order) - 1);
  Input input = Input::analyze(tensor);
  if (input.steps)
    weights = weights->cut(
        std::gcd(weights->getBlockSize(), input.steps->getBlockSize()));
  if (weights->getNumBlocks() == 1 &&
      weights->counts.size() < kLeastPackedWeights)
    return false;
  std::optional<UnsignedCodes> codes = UnsignedCodes::of(weights->counts);
  if (!codes)
    return false;
  if (!sumsFit(*codes, weights->getBlockSize()))
    input = {tensor};
  b.replaceWith(
      b.transpose(emitProduct(b, tensor, input, *weights, *codes),
                  llvm::map_to_vector(result, [&](char letter) -> int64_t {
                    return static_cast<int64_t>(order.find(letter));
                  })));
  return true;
}

/// Looks up the codes and the steps of some rows, and multiplies only those.
static void splitLookup(GatherOp op) {
  if (op.getAxis() != 0 || op.getType().getRank() != 2 ||
      op.getIndices().getType().getSize(1) != 1 ||
      op.getInput().getType().getSize(0) == 1)
    return;
  std::optional<BlockedWeights> table = BlockedWeights::read(op.getInput(), 1);
  if (!table || (table->getNumBlocks() == 1 &&
                 table->counts.size() < kLeastPackedWeights))
    return;
  std::optional<UnsignedCodes> codes = UnsignedCodes::of(table->counts);
  if (!codes)
    return;
  BlockBuilder b(op);
  Value rows = b.unsqueeze(op.getIndices(), 2);
  auto lookUp = [&](Value part) {
    return getTensorType(part).getSize(0) == 1 ? part : b.gather(part, rows, 0);
  };
  auto [stored, zeroPoints] = b.constants(*codes);
  Value offsets = b.mul(b.dequantize(lookUp(zeroPoints)),
                        b.constant(NDArray::scalar(3, -1)));
  Value counts = b.create<AddOp>(b.dequantize(lookUp(stored)), offsets);
  b.replaceWith(b.reshape(
      b.mul(b.create<DropEpsOp>(counts), lookUp(b.constant(table->steps))),
      op.getType().getSizes()));
}

static void splitBlocks(Operation *op) {
  if (!isa<ContractOp, GatherOp>(op) || getGrid(op->getResult(0)))
    return;
  if (auto gather = dyn_cast<GatherOp>(op))
    splitLookup(gather);
  else if (!splitContraction(cast<ContractOp>(op), /*side=*/1))
    splitContraction(cast<ContractOp>(op), /*side=*/0);
}

namespace {
struct SplitBlocks final : qtensor::impl::SplitBlocksPassBase<SplitBlocks> {
  void runOnOperation() override {
    auto transform = [](func::FuncOp function) {
      function.walk(splitBlocks);
      return success();
    };
    if (failed(transformFunctions(getOperation(), Precondition::EpsInferred,
                                  transform)))
      signalPassFailure();
  }
};
} // namespace
