//===- FloatReasons.cpp - Why an op computes in float ---------------------===//

#include "qtensor/Dialect/QTensor/Transforms/FloatReasons.h"

using namespace mlir;
using namespace mlir::qtensor;

/// If `value` is a constant, perhaps scaled and rearranged, returns whether it
/// has had an eps on the way.
static std::optional<bool> classifyWeights(Value value, int depth = 0) {
  // Far deeper than any converter goes, and it keeps the search linear.
  constexpr int kMaxDepth = 32;
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<DimRuleOpInterface>(op) || depth == kMaxDepth ||
      isSumOfProducts(op) || isa<IotaOp>(op))
    return std::nullopt;
  bool hadEps = static_cast<bool>(getGrid(value));
  for (OpOperand &use : op->getOpOperands()) {
    std::optional<bool> own = classifyWeights(use.get(), depth + 1);
    if (!own)
      return std::nullopt;
    hadEps |= *own && (isCopied(use) || joinsRescale(op));
  }
  return hadEps;
}

std::optional<WeightedOperands> qtensor::findWeights(Operation *op) {
  if (auto blocks = dyn_cast<ContractBlocksOp>(op))
    return WeightedOperands{blocks.getInput(), blocks.getCodes(),
                            /*areQuantized=*/true};
  if (!hasAnyTrait<IsContraction>(op))
    return std::nullopt;
  for (unsigned side : {1, 0})
    if (std::optional<bool> hadEps = classifyWeights(op->getOperand(side)))
      return WeightedOperands{op->getOperand(1 - side), op->getOperand(side),
                              *hadEps};
  return std::nullopt;
}

/// Whether `value` is codes times a run-time step, perhaps rearranged.
static bool hasRunTimeStep(Value value) {
  Operation *op = value.getDefiningOp();
  while (hasAnyTrait<IsView>(op))
    op = op->getOperand(0).getDefiningOp();
  auto isSpelledOut = [](MulOp product) {
    auto codes = product.getLhs().getDefiningOp<QuantizeOp>();
    return codes && getGrid(codes).hasUnitSteps();
  };
  return isa_and_present<ScaleOp>(op) ||
         (isa_and_present<MulOp>(op) && isSpelledOut(cast<MulOp>(op)));
}

StringRef qtensor::explainFloatContraction(Operation *op) {
  std::optional<WeightedOperands> operands = findWeights(op);
  if (operands && !operands->areQuantized)
    return "its weights are not quantized to a known grid";
  if (operands && !getGrid(operands->weights))
    return "its weights have no single step for each output, nor one for each "
           "block of a matrix's inputs";
  if (isa<ContractBlocksOp>(op))
    return "its input is not quantized to 8 bits; put a quantizer in front of "
           "it";
  auto withoutEps = llvm::make_filter_range(
      op->getOperands(), [](Value operand) { return !getGrid(operand); });
  if (!operands && !withoutEps.empty())
    return "it multiplies two activations that are not both quantized, or "
           "whose "
           "steps vary along the sum";
  if (!llvm::all_of(withoutEps, hasRunTimeStep))
    return "its input is not quantized; put a quantizer in front of it";
  if (!withoutEps.empty())
    return "its input's run-time step cannot be taken out of the sum, as with "
           "one for each block";
  return "a step varies along an axis that is summed over, or the sum needs "
         "more than 48 bits";
}

bool qtensor::computesInFloat(Operation *op) {
  if (auto blocks = dyn_cast<ContractBlocksOp>(op))
    return !blocks.getInput().getType().hasCodes();
  return isa<DimRuleOpInterface>(op) &&
         !getTensorType(op->getResult(0)).hasCodes() &&
         !isa<ConstantOp, RescaleOp, DequantizeOp, DropEpsOp, CastOp>(op);
}

/// Whether `value` is a constant, or codes that have only been scaled and
/// shifted.
static bool isDequantized(Value value) {
  Operation *op = value.getDefiningOp();
  while (joinsRescale(op) && (op->getNumOperands() == 1 ||
                              op->getOperand(1).getDefiningOp<ConstantOp>()))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<ConstantOp, RescaleOp>(op);
}

std::string qtensor::explainFloat(Operation *op) {
  if (auto reason =
          op->getAttrOfType<StringAttr>(QTensorDialect::kFloatReasonAttrName))
    return reason.str();
  if (isa<ContractBlocksOp>(op))
    return computesInFloat(op) ? explainFloatContraction(op).str()
                               : "it has a step for each block of its sum";
  if (isa<ScaleOp>(op))
    return "its step is chosen at run time";
  if (hasAnyTrait<IsTranscendental>(op)) {
    auto apply = dyn_cast<ApplyOp>(op);
    return ((apply ? stringifyFunction(apply.getFunction()) : "pow") +
            " needs a table, and so one input of at most 16 bits and a "
            "quantizer after it")
        .str();
  }
  if (hasAnyTrait<IsDiscontinuous>(op) &&
      llvm::all_of(op->getOperands(), isDequantized))
    return (op->getName().stripDialect() + " is done on dequantized values")
        .str();
  return (op->getName().stripDialect() +
          " reads or gives values that are not quantized")
      .str();
}

namespace {
/// Follows values from one quantizer to the next.
class FloatFinder {
public:
  LogicalResult run(func::FuncOp function) {
    for (Value argument : function.getArguments())
      if (auto type = dyn_cast<QTensorType>(argument.getType());
          type && type.hasCodes())
        culprits[argument] = nullptr;
    visit(function.getBody());
    return success(reported.empty());
  }

private:
  void visit(Region &region);
  void visit(WhileOp loop);
  void visit(Operation *op);
  void pass(ValueRange from, ValueRange to);
  void report(Operation *culprit, Operation *quantizer);

  /// For each tensor that comes after a quantizer, the op that took it to
  /// float, or null while it is still in integers.
  DenseMap<Value, Operation *> culprits;
  DenseSet<Operation *> reported;
};
} // namespace

/// Values are not followed through the ops of other dialects.
void FloatFinder::visit(Region &region) {
  for (Operation &op : region.getOps()) {
    if (auto loop = dyn_cast<WhileOp>(op))
      visit(loop);
    else if (isa<DimRuleOpInterface>(op))
      visit(&op);
    else
      for (Region &nested : op.getRegions())
        visit(nested);
  }
}

void FloatFinder::pass(ValueRange from, ValueRange to) {
  for (auto [source, target] : llvm::zip_equal(from, to))
    if (culprits.contains(source) && !culprits.lookup(target))
      culprits.insert_or_assign(target, culprits.lookup(source));
}

/// The second round sees what the first has left in float.
void FloatFinder::visit(WhileOp loop) {
  ValueRange carried = loop.getBody()->getArguments();
  for (ValueRange values : {loop.getInitial(), loop.getYield().getNext()}) {
    pass(values, carried);
    visit(loop.getRegion());
  }
  pass(carried, loop.getResults());
}

void FloatFinder::visit(Operation *op) {
  bool quantizes = isa<QuantizeOp>(op), followsQuantizer = quantizes;
  // An op that needs floats explains more than the rescale that gives them.
  Operation *culprit = nullptr;
  for (Value operand : op->getOperands()) {
    followsQuantizer |= culprits.contains(operand);
    if (Operation *own = culprits.lookup(operand);
        own && (!culprit || isa<RescaleOp>(culprit)))
      culprit = own;
  }
  if (!followsQuantizer)
    return;
  if (auto rescale = dyn_cast<RescaleOp>(op);
      rescale && !rescale.isFixedPoint() && !culprit) {
    culprit = rescale;
    quantizes = rescale.getType().hasCodes();
  } else if (isa<ContractBlocksOp>(op) ||
             (isa_and_present<RescaleOp>(culprit) && computesInFloat(op))) {
    culprit = op;
  }
  if (quantizes && culprit)
    report(culprit, op);
  culprits[op->getResult(0)] = quantizes ? nullptr : culprit;
}

void FloatFinder::report(Operation *culprit, Operation *quantizer) {
  if (!reported.insert(culprit).second)
    return;
  InFlightDiagnostic diag = emitError(culprit->getLoc());
  diag << "requantize=\"integer\" cannot avoid float here: "
       << (isa<RescaleOp>(culprit) ? "no fixed-point grid holds these values"
                                   : explainFloat(culprit))
       << "; quantize its operands and its result, or use requantize=\"float\"";
  diag.attachNote(quantizer->getLoc()) << "the result is quantized again here";
}

LogicalResult qtensor::verifyNoFloatBetweenQuantizers(func::FuncOp function) {
  return FloatFinder().run(function);
}

/// Says why `op` is in float, where functions may be approximated.
static std::string explainLastFloat(Operation *op) {
  if (isa<RescaleOp, ConstantOp, DequantizeOp>(op))
    return "no fixed-point grid holds these values";
  if (isa<QuantizeOp>(op))
    return "what this quantizer reads cannot be computed accurately enough in "
           "integers; quantize a tensor on the way to it";
  if (hasAnyTrait<IsTranscendental>(op) || isa<DivOp>(op))
    return "this is no smooth and bounded function of one tensor, over all "
           "values that its operands could have; quantize or clamp those";
  return explainFloat(op);
}

LogicalResult qtensor::verifyNoFloat(func::FuncOp function) {
  auto isFloat = [](Value value) {
    auto type = dyn_cast<QTensorType>(value.getType());
    return type && !type.hasCodes();
  };
  // An op that needs floats explains more than the rescale that gives them.
  auto needsFloat = [&](Operation *op) {
    auto rescale = dyn_cast<RescaleOp>(op);
    if (rescale && !rescale.isFixedPoint() && rescale.getType().hasCodes())
      return true;
    return isa<ContractBlocksOp>(op) ||
           (!isa<RescaleOp>(op) && llvm::any_of(op->getOperands(), isFloat)) ||
           (op->getNumResults() == 1 && computesInFloat(op));
  };
  DenseSet<Value> tainted;
  DenseSet<Location> reported;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    bool follows = llvm::any_of(op->getOperands(), [&](Value operand) {
      return tainted.contains(operand);
    });
    if (!follows && !needsFloat(op))
      return;
    tainted.insert_range(llvm::make_filter_range(op->getResults(), isFloat));
    if (!follows && reported.insert(op->getLoc()).second)
      emitError(op->getLoc())
          << "this needs float, but the model must run on integer codes alone: "
          << explainLastFloat(op);
  });
  return success(reported.empty());
}
