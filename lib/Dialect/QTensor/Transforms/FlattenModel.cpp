//===- FlattenModel.cpp - Reduce a module to one function -----------------===//

#include "qtensor/Dialect/QTensor/IR/LeastSizes.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Dialect/QTensor/IR/SymbolSources.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"
#include "qtensor/Support/Limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/RegionKindInterface.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_FLATTENMODELPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Returns none after reporting an error.
static SmallVector<func::FuncOp> chooseEntries(ModuleOp module) {
  SmallVector<func::FuncOp> candidates;
  module.walk<WalkOrder::PreOrder>([&](func::FuncOp function) {
    if (!function.isExternal())
      candidates.push_back(function);
    return WalkResult::skip();
  });
  auto prefer = [&](function_ref<bool(func::FuncOp)> predicate) {
    if (llvm::any_of(candidates, predicate))
      llvm::erase_if(candidates, std::not_fn(predicate));
  };
  prefer([](func::FuncOp function) { return function.isPublic(); });
  prefer([](func::FuncOp function) { return function.getName() == "main"; });
  if (candidates.size() == 1 ||
      (!candidates.empty() && candidates.front().isPublic()))
    return candidates;
  if (candidates.empty())
    emitError(module.getLoc(), "a model needs a function with a body");
  else
    emitError(candidates[1].getLoc())
        << "cannot tell whether @" << candidates[0].getName() << " or @"
        << candidates[1].getName()
        << " is the model; name one of them main, or make each entry public";
  return {};
}

static LogicalResult verifyOneBlock(func::FuncOp function) {
  Operation &last = function.front().back();
  if (function.getBody().hasOneBlock() && isa<func::ReturnOp>(last))
    return success();
  return last.emitOpError("cannot be compiled: a function must be one block "
                          "that ends in a return");
}

/// Whether `op` is a loop over single elements, which the back ends run as it
/// is.
static bool isElementLoop(Operation *op) {
  auto isTensor = [](Type type) { return !type.isIntOrIndexOrFloat(); };
  bool inserts = false;
  auto visit = [&](Operation *nested) -> WalkResult {
    inserts |= isa<tensor::InsertOp>(nested);
    return success(isa<tensor::InsertOp>(nested) ||
                   isa_and_present<scf::SCFDialect>(nested->getDialect()) ||
                   (!isa<func::CallOp>(nested) &&
                    llvm::none_of(nested->getResultTypes(), isTensor)));
  };
  return isa<scf::ForOp>(op) && !op->walk(visit).wasInterrupted() && inserts;
}

static bool needsExpanding(Operation *root) {
  return root
      ->walk<WalkOrder::PreOrder>([](Operation *op) {
        if (isElementLoop(op))
          return WalkResult::skip();
        return isa<func::CallOp, scf::ForOp, scf::IfOp>(op)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

namespace {
/// Copies ops, with each call, loop and branch replaced by the ops that it
/// runs.
class Expander {
public:
  explicit Expander(func::FuncOp entry) : entry(entry), builder(entry) {}

  LogicalResult run();

private:
  using Values = FailureOr<SmallVector<Value>>;

  /// Returns the copies of what the terminator of `block` is given.
  Values expandBlock(Block &block, ValueRange arguments);
  Values expand(func::CallOp call);
  Values expand(scf::ForOp loop);
  Values expand(scf::IfOp branch);
  Values copy(Operation *op);
  Values copyWithRegions(Operation *op);
  LogicalResult countOp(Operation *op);
  void recordDefinitions(FromBuiltinOp original, Operation *clone);

  SmallVector<Value> lookUp(ValueRange values) const {
    return llvm::map_to_vector(
        values, [&](Value value) { return copies.lookup(value); });
  }

  func::FuncOp entry;
  OpBuilder builder;
  IRMapping copies;
  SymbolTableCollection symbols;
  SetVector<Operation *> callers;
  /// The copies that give a symbol its value, which must be the only one.
  SmallVector<std::pair<Operation *, Symbol>> definitions;
  int64_t numOps = 0, depth = 0;
};
} // namespace

LogicalResult Expander::countOp(Operation *op) {
  if (++numOps > qtlimits::kMaxOps)
    return emitError(op->getLoc())
           << "a model may have at most " << qtlimits::kMaxOps
           << " ops, once its calls are inlined and its loops unrolled";
  if (depth > qtlimits::kMaxCallDepth)
    return emitError(op->getLoc())
           << "calls, loops and branches may nest at most "
           << qtlimits::kMaxCallDepth << " deep";
  return success();
}

Expander::Values Expander::expandBlock(Block &block, ValueRange arguments) {
  copies.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator()) {
    if (failed(countOp(&op)))
      return failure();
    llvm::SaveAndRestore nesting(depth, depth + 1);
    Values results =
        TypeSwitch<Operation *, Values>(&op)
            .Case<func::CallOp, scf::ForOp, scf::IfOp>([&](auto own) {
              return isElementLoop(own) ? copy(own) : expand(own);
            })
            .Default([&](Operation *other) { return copy(other); });
    if (failed(results))
      return failure();
    copies.map(op.getResults(), *results);
  }
  return lookUp(block.back().getOperands());
}

Expander::Values Expander::expand(func::CallOp call) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
  if (callee.isExternal())
    return call.emitOpError()
           << "cannot be compiled: @" << callee.getName() << " has no body";
  if (!callers.insert(callee))
    return call.emitOpError()
           << "cannot be compiled: @" << callee.getName() << " is recursive";
  if (failed(verifyOneBlock(callee)))
    return failure();
  if (auto sizes = callee->getAttrOfType<DictionaryAttr>(kLeastSizesAttrName))
    declareLeastSizes(entry, sizes);
  Values results = expandBlock(callee.front(), lookUp(call.getOperands()));
  callers.pop_back();
  return results;
}

Expander::Values Expander::expand(scf::ForOp loop) {
  auto getConstant = [&](Value value) {
    return getConstantIntValue(copies.lookup(value));
  };
  std::optional<int64_t> index = getConstant(loop.getLowerBound()),
                         end = getConstant(loop.getUpperBound()),
                         step = getConstant(loop.getStep());
  if (!index || !end || !step || *step <= 0)
    return loop.emitOpError(
        "cannot be compiled: it needs constant bounds and a "
        "positive, constant step, unlike a qtensor.while");
  Values carried = lookUp(loop.getInitArgs());
  for (; succeeded(carried) && index && *index < *end;
       index = llvm::checkedAdd(*index, *step)) {
    if (failed(countOp(loop)))
      return failure();
    SmallVector<Value> arguments{arith::ConstantOp::create(
        builder, loop.getLoc(),
        builder.getIntegerAttr(loop.getInductionVar().getType(), *index))};
    llvm::append_range(arguments, *carried);
    carried = expandBlock(*loop.getBody(), arguments);
  }
  return carried;
}

Expander::Values Expander::expand(scf::IfOp branch) {
  std::optional<int64_t> condition =
      getConstantIntValue(copies.lookup(branch.getCondition()));
  if (!condition)
    return branch.emitOpError("cannot be compiled: it needs a constant "
                              "condition, unlike a qtensor.select");
  Block *taken = *condition != 0 ? branch.thenBlock() : branch.elseBlock();
  return taken ? expandBlock(*taken, {}) : SmallVector<Value>();
}

void Expander::recordDefinitions(FromBuiltinOp original, Operation *clone) {
  for (Size size : original.getType().getSizes()) {
    Symbol symbol = size.asSymbol();
    if (!symbol)
      continue;
    // The `qtensor.axes` of a callee's argument is gone once that is inlined.
    std::optional<SymbolSource> source = findSymbolSource(original, symbol);
    if (!source ||
        (isa<BlockArgument>(source->tensor) &&
         !isa<QTensorType>(source->tensor.getType()) && callers.size() > 1))
      definitions.emplace_back(clone, symbol);
  }
}

Expander::Values Expander::copy(Operation *op) {
  if (needsExpanding(op))
    return copyWithRegions(op);
  // Cloning keeps a mapping that a block argument has from an earlier round.
  op->walk([&](Block *block) {
    for (Value argument : block->getArguments())
      copies.erase(argument);
  });
  Operation *clone = builder.clone(*op, copies);
  if (auto conversion = dyn_cast<FromBuiltinOp>(op))
    recordDefinitions(conversion, clone);
  // Folding scalars finds the bounds and conditions that follow from a counter.
  SmallVector<Value> folded;
  if (llvm::all_of(clone->getResultTypes(),
                   std::mem_fn(&Type::isIntOrIndexOrFloat)) &&
      succeeded(builder.tryFold(clone, folded)) && !folded.empty())
    return folded;
  return SmallVector<Value>(clone->getResults());
}

Expander::Values Expander::copyWithRegions(Operation *op) {
  Operation *clone = builder.cloneWithoutRegions(*op, copies);
  OpBuilder::InsertionGuard guard(builder);
  for (auto [region, target] :
       llvm::zip_equal(op->getRegions(), clone->getRegions())) {
    if (region.empty())
      continue;
    Block &block = region.front();
    if (!region.hasOneBlock() || !mayHaveSSADominance(region) ||
        !block.mightHaveTerminator())
      return op->emitOpError("cannot be compiled");
    Block *copied = builder.createBlock(
        &target, {}, block.getArgumentTypes(),
        llvm::map_to_vector(block.getArguments(),
                            std::mem_fn(&BlockArgument::getLoc)));
    if (failed(expandBlock(block, copied->getArguments())))
      return failure();
    builder.clone(block.back(), copies);
  }
  return SmallVector<Value>(clone->getResults());
}

LogicalResult Expander::run() {
  Block &body = entry.front();
  Block expanded;
  builder.setInsertionPointToEnd(&expanded);
  callers.insert(entry);
  Values results = expandBlock(body, body.getArguments());
  if (failed(results))
    return failure();
  func::ReturnOp::create(builder, body.back().getLoc(), *results);
  body.clear();
  body.getOperations().splice(body.end(), expanded.getOperations());
  for (auto [op, symbol] : definitions) {
    std::optional<SymbolSource> earlier = findSymbolSource(op, symbol);
    if (earlier && earlier->tensor != op->getOperand(0))
      return op->emitOpError()
             << "cannot be compiled: once calls are inlined and loops "
                "unrolled, it gives "
             << Size(symbol) << " a second value; pass qtensor tensors instead";
  }
  // Tensor ops stay, since even a dead one may declare what must be checked.
  entry->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != entry && !isQTensorOp(op) && isOpTriviallyDead(op))
      op->erase();
  });
  return success();
}

static LogicalResult verifySelfContained(func::FuncOp entry) {
  std::optional<SymbolTable::UseRange> uses =
      SymbolTable::getSymbolUses(&entry.getBody());
  if (!uses || uses->empty())
    return success();
  return uses->begin()->getUser()->emitOpError()
         << "cannot be compiled: it refers to "
         << uses->begin()->getSymbolRef();
}

namespace {
struct FlattenModel final : qtensor::impl::FlattenModelPassBase<FlattenModel> {
  void runOnOperation() override {
    SmallVector<func::FuncOp> entries = chooseEntries(getOperation());
    auto flatten = [](func::FuncOp entry) {
      return succeeded(verifyOneBlock(entry)) &&
             (!needsExpanding(entry) || succeeded(Expander(entry).run())) &&
             succeeded(verifySelfContained(entry));
    };
    if (entries.empty() || !llvm::all_of(entries, flatten))
      return signalPassFailure();
    Block *body = getOperation().getBody();
    for (func::FuncOp entry : entries)
      entry->remove();
    body->clear();
    for (func::FuncOp entry : entries)
      body->push_back(entry);
  }
};
} // namespace
