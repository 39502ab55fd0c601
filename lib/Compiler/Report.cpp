//===- Report.cpp - What each module of a model was compiled to -----------===//

#include "qtensor/Compiler/Report.h"

#include "qtensor/Dialect/Exec/ExecOps.h"
#include "qtensor/Dialect/QTensor/Transforms/FloatReasons.h"
#include "qtensor/Support/States.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

#include <climits>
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
  auto blocks = dyn_cast<ContractBlocksOp>(op);
  return describe(op->getOperand(0)) + " x " +
         describe(blocks ? blocks.getCodes() : op->getOperand(1)) + " -> " +
         describe(op->getResult(0));
}

static StringRef getUserName(Operation *op) {
  if (isa<ContractOp, ContractBlocksOp>(op))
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
    function.walk([&](ContractBlocksOp op) { add(op.getInputSteps()); });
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
           !hasAnyTrait<IsTranscendental>(op) && !isSumOfProducts(op);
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
  if (isSumOfProducts(op))
    return findWeights(op) ? 3 : 2;
  return hasAnyTrait<IsTranscendental>(op);
}

/// Returns the first constant matrix whose rows `ops` look up, if any.
static Value findEmbeddingTable(ArrayRef<Operation *> ops) {
  for (Operation *op : ops) {
    auto gather = dyn_cast<GatherOp>(op);
    if (!gather || gather.getAxis() != 0 ||
        !gather.getInput().getDefiningOp<ConstantOp>())
      continue;
    QTensorType table = gather.getInput().getType();
    if (table.getRank() >= 2 && table.getSizes().back() != Size(1) &&
        gather.getIndices().getType().getSizes().back() == Size(1))
      return gather.getInput();
  }
  return {};
}

/// Says what `ops` do in float, and whether that makes theirs a float module.
static void describeFloatWork(ReportRow &row, ArrayRef<Operation *> ops,
                              const RunTimeQuantizers &quantizers) {
  Operation *culprit = nullptr;
  Strings names;
  for (Operation *op : ops) {
    if (!computesInFloat(op) || isView(op) || isAtBoundary(op) ||
        quantizers.contains(op))
      continue;
    names.insert(getUserName(op).str());
    if (!culprit || getWeightAsReason(op) > getWeightAsReason(culprit))
      culprit = op;
  }
  row.floatOps = llvm::join(names, ", ");
  row.isInteger = !culprit || (row.hasWeights && !findWeights(culprit));
  row.reason = row.isInteger ? "" : explainFloat(culprit);

  // An embedding is judged by its table, whose rows it may well scale in float.
  Value table = findEmbeddingTable(ops);
  if (table && culprit && getWeightAsReason(culprit) == 0 && !row.hasWeights) {
    row.isInteger = getTensorType(table).hasCodes();
    row.reason = row.isInteger ? "" : "its table is not quantized";
  }
}

static void describeStaticEps(ReportRow &row, Grid grid) {
  row.eps = row.briefEps = grid ? describeEps(grid.eps) : "-";
  if (grid && !grid.eps.getPerTensorStep())
    row.briefEps = "by channel";
}

static void describeRunTimeEps(ReportRow &row, ScaleOp scale) {
  QTensorType counts = scale.getType(), step = scale.getStep().getType();
  row.couplesRows =
      counts.getRank() > 1 && counts.getSize(0) != step.getSize(0);
  row.eps = row.couplesRows
                ? "chosen at run time: one step couples the rows of a batch"
                : "chosen at run time";
  row.briefEps = "at run time";
}

static ReportRow describeModule(StringRef module, ArrayRef<Operation *> ops,
                                const RunTimeQuantizers &quantizers) {
  ReportRow row;
  Strings names, precisions, widths;
  for (Operation *op : ops) {
    names.insert(getUserName(op).str());
    if (!isSumOfProducts(op))
      continue;
    precisions.insert(describeProduct(op, describeType));
    if (!computesInFloat(op))
      widths.insert(describeProduct(op, describeBits));
    row.hasWeights |= findWeights(op).has_value();
  }
  describeFloatWork(row, ops, quantizers);
  Value result = ops.back()->getResult(0);
  // A quantizer that is spelled out has its step only where its codes are read.
  for (Operation *user : result.getUsers())
    if (isa<ReinterpretOp>(user) && getGrid(result).hasUnitSteps())
      result = user->getResult(0);
  row.module = module;
  row.ops = llvm::join(names, ", ");
  row.precision =
      precisions.empty() ? describeType(result) : llvm::join(precisions, ", ");
  if (Value table = findEmbeddingTable(ops); table && precisions.empty())
    row.precision = describeType(table) + " table";
  row.bits = widths.empty() ? describeBits(result) : llvm::join(widths, ", ");

  if (const auto *scale = llvm::find_if(ops, llvm::IsaPred<ScaleOp>);
      scale != ops.end())
    describeRunTimeEps(row, cast<ScaleOp>(*scale));
  else if (llvm::any_of(ops, llvm::IsaPred<ContractBlocksOp>))
    row.eps = row.briefEps = "by block";
  else
    describeStaticEps(row, getGrid(result));
  return row;
}

/// Returns the modules that `op` belongs to. Merged matmuls have several.
static SetVector<StringRef> getModules(Operation *op) {
  SetVector<StringRef> modules;
  auto fused = dyn_cast<FusedLoc>(op->getLoc());
  for (Location loc : fused ? llvm::to_vector(fused.getLocations())
                            : SmallVector<Location>{op->getLoc()}) {
    auto name = loc->findInstanceOf<NameLoc>();
    modules.insert(name ? name.getName().getValue() : "");
  }
  return modules;
}

namespace {
/// Counts the weights and the multiplies of ops. The modules that share an op
/// get equal parts of it.
class Counter {
public:
  Counter(func::FuncOp function, ArrayRef<std::vector<int64_t>> inputShapes);

  void addWeights(ReportRow &row, Operation *op);
  void addMultiplies(ReportRow &row, Operation *op) const;

private:
  DenseMap<Symbol, int64_t> sizes;
  /// Constants with the same bytes count once, as a file stores them, for the
  /// first op that reads them. The key is a hash of those bytes.
  DenseMap<uint64_t, OpOperand *> firstUses;
};
} // namespace

Counter::Counter(func::FuncOp function,
                 ArrayRef<std::vector<int64_t>> inputShapes) {
  auto inputs = llvm::make_filter_range(
      function.getArguments(), [&](BlockArgument argument) {
        return !getStateRead(function, argument.getArgNumber());
      });
  for (auto [input, shape] : llvm::zip(inputs, inputShapes))
    if (auto tensor = dyn_cast<QTensorType>(input.getType()))
      for (auto [axis, size] : llvm::zip(tensor.getAxes(), shape))
        if (Symbol symbol = axis.size.asSymbol())
          sizes[symbol] = size;
}

/// The codes of blocks are nibbles, if they fit.
static int64_t getStoredBits(ConstantOp constant) {
  constexpr int64_t kNibble = 4;
  QTensorType type = constant.getType();
  bool isPacked = type.getRank() == 3 &&
                  type.getElementType().isUnsignedInteger() &&
                  type.getGrid().getCodeRange().getBitWidth() <= kNibble;
  return isPacked ? kNibble : type.getElementType().getIntOrFloatBitWidth();
}

void Counter::addWeights(ReportRow &row, Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    Operation *source = use.get().getDefiningOp();
    while (isa_and_present<ReinterpretOp>(source))
      source = source->getOperand(0).getDefiningOp();
    auto constant = dyn_cast_if_present<ConstantOp>(source);
    if (!constant)
      continue;
    ElementsAttr elements = constant.getValue();
    TypedArray array = TypedArray::fromAttr(elements);
    uint64_t hash = llvm::xxh3_64bits(
        StringRef(array.getBytes().data(), array.getBytes().size()));
    if (firstUses.try_emplace(hash, &use).first->second != &use)
      continue;
    int64_t bits = elements.getNumElements() * getStoredBits(constant);
    row.weightBytes +=
        llvm::divideCeilSigned(bits, CHAR_BIT * std::ssize(getModules(op)));
  }
}

void Counter::addMultiplies(ReportRow &row, Operation *op) const {
  if (!isSumOfProducts(op))
    return;
  auto getSize = [&](Symbol symbol) {
    row.isCountedAtBounds |= !sizes.contains(symbol);
    return sizes.lookup_or(symbol, symbol.getBound());
  };
  DimRule rule = *cast<DimRuleOpInterface>(op).getDimRule();
  double count = 1;
  for (const DimRule::Factor &factor : rule.factors)
    count *= static_cast<double>(factor.size.evaluate(getSize));
  count /= static_cast<double>(getModules(op).size());
  row.multiplies += count;
  if (!computesInFloat(op))
    row.integerMultiplies += count;
}

/// Returns the run-time checks, and the ops whose results only those read.
static DenseSet<Operation *> findChecks(func::FuncOp function) {
  DenseSet<Operation *> checks;
  auto isCheck = [&](Operation *op) { return checks.contains(op); };
  function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (isa<FailIfOp>(op) || (!op->use_empty() && !isSumOfProducts(op) &&
                              llvm::all_of(op->getUsers(), isCheck)))
      checks.insert(op);
  });
  return checks;
}

/// Returns what a row calls `module` of an entry that is not the first.
static std::string qualify(StringRef entry, StringRef module) {
  return module.empty() ? entry.str() : (entry + ": " + module).str();
}

static std::vector<ReportRow> describeEntry(func::FuncOp function,
                                            Counter &counter) {
  DenseSet<Operation *> checks = findChecks(function);
  llvm::MapVector<StringRef, SmallVector<Operation *>> modules;
  function.walk([&](Operation *op) {
    if (!isQTensorOp(op) || op->getNumResults() != 1 ||
        !isa<QTensorType>(op->getResult(0).getType()) ||
        isa<ConstantOp, ReinterpretOp, WhileOp, FromBuiltinOp>(op) ||
        checks.contains(op))
      return;
    for (StringRef module : getModules(op))
      modules[module].push_back(op);
  });
  RunTimeQuantizers quantizers(function);
  std::vector<ReportRow> rows;
  for (const auto &[module, ops] : modules) {
    ReportRow &row = rows.emplace_back(describeModule(module, ops, quantizers));
    for (Operation *op : ops) {
      counter.addWeights(row, op);
      counter.addMultiplies(row, op);
    }
  }
  return rows;
}

std::vector<ReportRow>
qtensor::buildReport(ArrayRef<func::FuncOp> entries,
                     ArrayRef<std::vector<int64_t>> inputShapes) {
  Counter counter(entries.front(), inputShapes);
  std::vector<ReportRow> rows = describeEntry(entries.front(), counter);
  for (func::FuncOp entry : entries.drop_front()) {
    for (ReportRow &row : describeEntry(entry, counter)) {
      row.module = qualify(entry.getName(), row.module);
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

void qtensor::addPlans(MutableArrayRef<ReportRow> rows, ModuleOp schedule) {
  llvm::StringMap<SetVector<StringRef>> instructions;
  llvm::StringMap<StringRef> reasons;
  SymbolTable kernels(schedule);
  for (auto [index, entry] : llvm::enumerate(exec::getSchedules(schedule))) {
    auto addStore = [&](exec::StoreOp store) {
      for (StringRef own : getModules(store)) {
        std::string module =
            index == 0 ? own.str() : qualify(*entry.getEntry(), own);
        if (exec::PlanAttr plan = store.getPlanAttr())
          instructions[module].insert(plan.getInstruction());
        if (std::optional<StringRef> reason = store.getUnplanned())
          reasons.try_emplace(module, *reason);
      }
    };
    for (exec::LaunchOp launch : entry.getLaunches())
      kernels.lookup(launch.getKernelName())->walk(addStore);
  }
  for (ReportRow &row : rows) {
    row.instructions = llvm::join(instructions.lookup(row.module), ", ");
    row.slowReason = reasons.lookup(row.module);
  }
}
