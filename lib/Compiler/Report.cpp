//===- Report.cpp - What each module of a model was compiled to -----------===//

#include "qtensor/Compiler/Report.h"

#include "qtensor/Dialect/QTensor/Transforms/FloatReasons.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <set>

using namespace mlir;
using namespace mlir::qtensor;

using Strings =
    SetVector<std::string, std::vector<std::string>, std::set<std::string>>;

static std::string describeType(Value value) {
  return llvm::formatv("{0}", getTensorType(value).getElementType());
}

static std::string describeBits(Value value) {
  Grid grid = getGrid(value);
  return grid ? std::to_string(
                    Interval{0, grid.range.getCount() - 1}.getBitWidth())
              : "-";
}

/// Returns text such as "ui8 x i8 -> i32".
static std::string describeProduct(Operation *op,
                                   std::string (*describe)(Value)) {
  return describe(op->getOperand(0)) + " x " + describe(op->getOperand(1)) +
         " -> " + describe(op->getResult(0));
}

static StringRef getUserName(Operation *op) {
  if (isa<ContractOp>(op))
    return "matmul";
  if (auto apply = dyn_cast<ApplyOp>(op))
    return stringifyFunction(apply.getFunction());
  if (isa<GatherOp>(op) && op->getOperand(0).getDefiningOp<ConstantOp>())
    return "table";
  if (isa<RescaleOp>(op) && !getTensorType(op->getResult(0)).hasCodes())
    return "dequantize";
  return op->getName().stripDialect();
}

/// Whether `op` scales, shifts or clamps one tensor.
static bool isAdjustment(Operation *op) {
  return isa<ClampOp>(op) || (hasAnyTrait<IsArithmetic>(op) &&
                              op->getOperand(1).getDefiningOp<ConstantOp>());
}

/// Whether `op` is part of a quantizer or a dequantizer that is spelled out.
static bool isAtBoundary(Operation *op) {
  constexpr int kMaxLength = 4;
  Operation *before = op, *after = op;
  for (int step = 0; step < kMaxLength; ++step) {
    if (before && isAdjustment(before))
      before = before->getOperand(0).getDefiningOp();
    if (isAdjustment(after) && after->hasOneUse())
      after = *after->user_begin();
  }
  return isa_and_present<RescaleOp, ScaleOp>(before) || isa<QuantizeOp>(after);
}

static bool isView(Operation *op) {
  return op->hasTrait<IsView>() || isa<BroadcastOp, CastOp>(op);
}

namespace {
/// The ops that choose and apply run-time steps. That is a quantizer's work,
/// like that at a boundary, whichever module it falls in.
class RunTimeQuantizers {
public:
  explicit RunTimeQuantizers(func::FuncOp function) {
    function.walk([&](ScaleOp scale) { add(scale.getStep()); });
    addChoices();
    function.walk([&](Operation *op) { addIfDerived(op); });
    function.walk([&](QuantizeOp quantize) { addApplication(quantize); });
  }

  bool contains(Operation *op) const {
    return isa<ScaleOp>(op) || ops.contains(op);
  }

private:
  static bool isPlainArithmetic(Operation *op) {
    return op && op->getNumResults() == 1 && !isa<WhileOp>(op) &&
           !hasAnyTrait<IsTranscendental, IsContraction>(op);
  }
  bool isParameter(Value value) const {
    return ops.contains(value.getDefiningOp());
  }
  void add(Value value) {
    if (isPlainArithmetic(value.getDefiningOp()))
      ops.insert(value.getDefiningOp());
  }
  void addChoices();
  void addIfDerived(Operation *op);
  void addApplication(QuantizeOp quantize);

  SetVector<Operation *> ops;
};
} // namespace

/// Goes up from the steps, as far as the tensors that they are chosen for.
void RunTimeQuantizers::addChoices() {
  // Above a reduction, only ops that serve nothing else belong to the choice.
  DenseSet<Operation *> aboveReduction;
  for (size_t index = 0; index < ops.size(); ++index) {
    Operation *op = ops[index];
    bool isAbove = isa<ReduceOp>(op) || aboveReduction.contains(op);
    for (Value operand : op->getOperands()) {
      bool isPrivate = llvm::all_of(operand.getUsers(), [&](Operation *user) {
        return ops.contains(user);
      });
      if (isAbove)
        aboveReduction.insert(operand.getDefiningOp());
      if (isPrivate || !isAbove)
        add(operand);
    }
  }
}

/// Takes in what follows from steps alone, such as a zero point.
void RunTimeQuantizers::addIfDerived(Operation *op) {
  auto isKnown = [&](Value operand) {
    return isParameter(operand) || operand.getDefiningOp<ConstantOp>();
  };
  if (op->getNumOperands() != 0 && isPlainArithmetic(op) &&
      llvm::all_of(op->getOperands(), isKnown))
    ops.insert(op);
}

/// Takes in the arithmetic from a division by a step up to `quantize`.
void RunTimeQuantizers::addApplication(QuantizeOp quantize) {
  SmallVector<Operation *> chain;
  for (Operation *op = quantize.getInput().getDefiningOp();
       isa_and_present<AddOp, MulOp, DivOp, RoundOp, ClampOp>(op);
       op = op->getOperand(0).getDefiningOp()) {
    chain.push_back(op);
    if (isa<RoundOp, ClampOp>(op))
      continue;
    if (isParameter(op->getOperand(1)))
      ops.insert_range(chain);
    else if (!isAdjustment(op))
      return;
  }
}

/// Says how well a float op explains the others around it.
static int getWeightAsReason(Operation *op) {
  if (hasAnyTrait<IsContraction>(op)) {
    return findWeights(op) ? 3 : 2;
  }
  return hasAnyTrait<IsTranscendental>(op);
}

/// Returns the eps of a tensor that `scale` gives a run-time step.
static std::string describeRunTimeEps(ScaleOp scale) {
  QTensorType counts = scale.getType(), step = scale.getStep().getType();
  bool spansRows = counts.getRank() > 1 && counts.getSize(0) != step.getSize(0);
  return spansRows ? "chosen at run time: one step couples the rows of a batch"
                   : "chosen at run time";
}

static ReportRow describeModule(StringRef module, ArrayRef<Operation *> ops,
                                const RunTimeQuantizers &quantizers) {
  ReportRow row;
  Operation *culprit = nullptr;
  Strings names, precisions, widths;
  for (Operation *op : ops) {
    names.insert(getUserName(op).str());
    bool isProduct = hasAnyTrait<IsContraction>(op);
    if (isProduct) {
      precisions.insert(describeProduct(op, describeType));
      if (!computesInFloat(op))
        widths.insert(describeProduct(op, describeBits));
      row.hasWeights |= findWeights(op).has_value();
    }
    bool isFloatWork = computesInFloat(op) && !isView(op) &&
                       !isAtBoundary(op) && !quantizers.contains(op);
    if (isFloatWork &&
        (!culprit || getWeightAsReason(op) > getWeightAsReason(culprit)))
      culprit = op;
  }
  row.isInteger = !culprit;
  row.reason = culprit ? explainFloat(culprit) : "";
  Value result = ops.back()->getResult(0);
  // A quantizer that is spelled out has its step only where its codes are read.
  for (Operation *user : result.getUsers())
    if (isa<ReinterpretOp>(user) && getGrid(result).hasUnitSteps())
      result = user->getResult(0);
  row.module = module;
  row.ops = llvm::join(names, ", ");
  row.precision =
      precisions.empty() ? describeType(result) : llvm::join(precisions, ", ");
  row.bits = widths.empty() ? describeBits(result) : llvm::join(widths, ", ");
  row.eps = getGrid(result) ? describeEps(getGrid(result).eps) : "-";

  if (const auto *scale = llvm::find_if(ops, llvm::IsaPred<ScaleOp>);
      scale != ops.end())
    row.eps = describeRunTimeEps(cast<ScaleOp>(*scale));
  return row;
}

/// Returns the run-time checks, and the ops whose results only those read.
static DenseSet<Operation *> findChecks(func::FuncOp function) {
  DenseSet<Operation *> checks;
  auto isCheck = [&](Operation *op) { return checks.contains(op); };
  function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (isa<FailIfOp>(op) ||
        (!op->use_empty() && !hasAnyTrait<IsContraction>(op) &&
         llvm::all_of(op->getUsers(), isCheck)))
      checks.insert(op);
  });
  return checks;
}

std::vector<ReportRow> qtensor::buildReport(func::FuncOp function) {
  DenseSet<Operation *> checks = findChecks(function);
  llvm::MapVector<StringRef, SmallVector<Operation *>> modules;
  function.walk([&](Operation *op) {
    if (!isQTensorOp(op) || op->getNumResults() != 1 ||
        !isa<QTensorType>(op->getResult(0).getType()) ||
        isa<ConstantOp, ReinterpretOp, WhileOp, FromBuiltinOp>(op) ||
        checks.contains(op))
      return;
    // Matmuls that have been merged belong to each of their modules.
    auto fused = dyn_cast<FusedLoc>(op->getLoc());
    for (Location loc : fused ? llvm::to_vector(fused.getLocations())
                              : SmallVector<Location>{op->getLoc()}) {
      auto name = loc->findInstanceOf<NameLoc>();
      modules[name ? name.getName().getValue() : ""].push_back(op);
    }
  });
  RunTimeQuantizers quantizers(function);
  std::vector<ReportRow> rows;
  for (const auto &[module, ops] : modules)
    rows.push_back(describeModule(module, ops, quantizers));
  return rows;
}

std::string qtensor::formatReport(ArrayRef<ReportRow> rows,
                                  ArrayRef<double> seconds,
                                  ArrayRef<double> limits) {
  std::vector<std::vector<std::string>> lines{
      {"module", "ops", "precision", "bits", "eps", "in float because"}};
  for (const ReportRow &row : rows)
    lines.push_back({row.module.empty() ? "(model)" : row.module, row.ops,
                     row.precision, row.bits, row.eps, row.reason});
  for (auto [title, times] : {std::pair("ms", seconds), {"limit", limits}}) {
    if (!times.empty())
      lines.front().insert(lines.front().end() - 1, title);
    for (auto [line, time] : llvm::zip(llvm::drop_begin(lines), times))
      line.insert(line.end() - 1, llvm::formatv("{0:F3}", time * 1000));
  }

  std::vector<size_t> widths(lines.front().size());
  for (const auto &line : lines)
    for (auto [width, cell] : llvm::zip(widths, line))
      width = std::max(width, cell.size());
  std::string table;
  for (const auto &line : lines) {
    std::string text;
    for (auto [width, cell] : llvm::zip(widths, line))
      text += cell + std::string(width + 2 - cell.size(), ' ');
    table += StringRef(text).rtrim().str() + "\n";
  }
  return table;
}
