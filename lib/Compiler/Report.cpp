//===- Report.cpp - What each module of a model was compiled to -----------===//

#include "qtensor/Compiler/Report.h"

#include "qtensor/Dialect/QTensor/Transforms/FloatReasons.h"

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
  return isa<ClampOp>(op) || (isa<AddOp, MulOp, DivOp>(op) &&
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
  return isa_and_present<RescaleOp>(before) || isa<QuantizeOp>(after);
}

/// Whether `op` does arithmetic in float. Moving floats about is none.
static bool isFloatWork(Operation *op) {
  return computesInFloat(op) && !isAtBoundary(op) &&
         !isa<ReshapeOp, TransposeOp, SliceOp, BroadcastOp>(op);
}

/// Returns the eps of a tensor that `scale` gives a run-time step.
static std::string describeRunTimeEps(ScaleOp scale) {
  QTensorType counts = scale.getType(), step = scale.getStep().getType();
  bool spansRows = counts.getRank() > 1 && counts.getSize(0) != step.getSize(0);
  return spansRows ? "chosen at run time: one step couples the rows of a batch"
                   : "chosen at run time";
}

static ReportRow describeModule(StringRef module, ArrayRef<Operation *> ops) {
  ReportRow row;
  Strings names, precisions, widths;
  for (Operation *op : ops) {
    names.insert(getUserName(op).str());
    bool isProduct = isa<ConvOp, ContractOp>(op);
    if (isProduct) {
      precisions.insert(describeProduct(op, describeType));
      if (!computesInFloat(op))
        widths.insert(describeProduct(op, describeBits));
      row.hasWeights |= findWeights(op).has_value();
    }
    // A function or a product explains the float ops around it.
    if (isFloatWork(op) && (row.isInteger || isProduct || isa<ApplyOp>(op))) {
      row.isInteger = false;
      row.reason = explainFloat(op);
    }
  }
  Value result = ops.back()->getResult(0);
  // A quantizer that is spelled out has its step only where its codes are read.
  for (Operation *user : result.getUsers())
    if (isa<ReinterpretOp>(user) && getGrid(result) &&
        getGrid(result).eps.getPerTensorStep() == 1)
      result = user->getResult(0);
  row.module = module;
  row.ops = llvm::join(names, ", ");
  row.precision =
      precisions.empty() ? describeType(result) : llvm::join(precisions, ", ");
  row.bits = widths.empty() ? describeBits(result) : llvm::join(widths, ", ");
  row.eps = getGrid(result) ? describeEps(getGrid(result).eps) : "-";

  // Choosing and applying a step is a quantizer's work, like that at a
  // boundary.
  if (const auto *scale = llvm::find_if(ops, llvm::IsaPred<ScaleOp>);
      scale != ops.end()) {
    row.eps = describeRunTimeEps(cast<ScaleOp>(*scale));
    auto isFloatProduct = [](Operation *op) {
      return isa<ConvOp, ContractOp, ApplyOp>(op) && computesInFloat(op);
    };
    if (!widths.empty() && llvm::none_of(ops, isFloatProduct)) {
      row.isInteger = true;
      row.reason.clear();
    }
  }
  return row;
}

std::vector<ReportRow> qtensor::buildReport(func::FuncOp function) {
  llvm::MapVector<StringRef, SmallVector<Operation *>> modules;
  function.walk([&](Operation *op) {
    if (op->getNumResults() != 1 ||
        !isa<QTensorType>(op->getResult(0).getType()) ||
        isa<ConstantOp, ReinterpretOp, WhileOp>(op))
      return;
    // Matmuls that have been merged belong to each of their modules.
    auto fused = dyn_cast<FusedLoc>(op->getLoc());
    for (Location loc : fused ? llvm::to_vector(fused.getLocations())
                              : SmallVector<Location>{op->getLoc()}) {
      auto name = loc->findInstanceOf<NameLoc>();
      modules[name ? name.getName().getValue() : ""].push_back(op);
    }
  });
  std::vector<ReportRow> rows;
  for (const auto &[module, ops] : modules)
    rows.push_back(describeModule(module, ops));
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
