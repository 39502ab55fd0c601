//===- Integerize.cpp - Compute on integer codes --------------------------===//
//
// Rebuilds a function op by op, and keeps in a `TensorMap` what each old tensor
// has become.
//
//===----------------------------------------------------------------------===//

#include "Integerizer.h"
#include "qtensor/Dialect/QTensor/Transforms/FloatReasons.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_INTEGERIZEPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Returns what an op that stays as it is should read in place of `use`.
Value Integerizer::emitOperand(OpOperand &use) {
  Operation *op = use.getOwner();
  Value old = use.get();
  // The terms of a contraction with a run-time zero point cancel, so they are
  // added as integers.
  if (isa<ScaleOp>(op) && use.getOperandNumber() == 0 && tensors.hasForm(old) &&
      getGrid(old))
    return tensors.getRescaler(old).emitReals(
        AffineForm::of(tensors.getCodes(old)));
  if (auto sort = dyn_cast<ArgsortOp>(op); sort && sort.canSortCodes())
    return tensors.getControl(old);
  if (hasAnyTrait<IsDiscontinuous>(op))
    return tensors.getUnfolded(old);
  bool isControl = isa<FailIfOp>(op) ||
                   (isa<ScatterOp>(op) && use.getOperandNumber() == 0) ||
                   (!isCopied(use) && !getCopiedOperands(op).empty());
  return isControl ? tensors.getControl(old) : tensors.getStored(old);
}

Value Integerizer::emitCodesFromIntegers(Operation *op) {
  MaybeForm form;
  if (auto encode = dyn_cast<EncodeOp>(op);
      encode && getGrid(encode.getInput()))
    form = AffineForm::of(tensors.getCodes(encode.getInput()));
  else if (auto quantize = dyn_cast<QuantizeOp>(op);
           quantize &&
           (tensors.hasForm(quantize.getInput()) || Table::match(quantize)))
    form = visit(quantize);
  if (!form)
    return {};
  Value old = op->getResult(0);
  return tensors.getRescaler(old).emitCodes(*form, getGrid(old),
                                            Storage::of(old));
}

void Integerizer::cloneAsItIs(Operation *op) {
  SmallVector<Value> operands;
  for (OpOperand &use : op->getOpOperands())
    operands.push_back(emitOperand(use));
  if (isa<DropEpsOp>(op))
    return tensors.recordStored(op->getResult(0), operands.front());

  Operation *clone = builder.clone(*op);
  clone->setOperands(operands);
  if (hasAnyTrait<IsContraction>(op) && computesInFloat(op))
    clone->setDiscardableAttr(
        QTensorDialect::kFloatReasonAttrName,
        builder.getStringAttr(explainFloatContraction(op)));
  for (auto [old, value] : llvm::zip(op->getResults(), clone->getResults()))
    tensors.recordStored(old, value);
}

/// A tensor that keeps a grid through all rounds is carried as codes.
void Integerizer::visitLoop(WhileOp old) {
  auto getStorage = [&](Value carried) -> std::optional<Storage> {
    if (!getGrid(carried) || getTensorType(carried).hasCodes())
      return std::nullopt;
    return Storage::forActivation(builder.getContext(), getGrid(carried).range);
  };
  auto emitCarried = [&](ValueRange values) {
    SmallVector<Value> carried;
    for (auto [value, result] : llvm::zip_equal(values, old.getResults())) {
      std::optional<Storage> storage = getStorage(result);
      if (!storage)
        carried.push_back(tensors.getStored(value));
      else if (getGrid(value))
        carried.push_back(tensors.getCodes(value, storage));
      else
        carried.push_back(
            tensors.emitConstantPart(value, getGrid(result).eps, *storage));
    }
    return carried;
  };
  auto recordCarried = [&](ValueRange olds, ValueRange values) {
    for (auto [own, value] : llvm::zip_equal(olds, values)) {
      if (getStorage(own))
        tensors.recordForm(own, AffineForm::of(value));
      else
        tensors.recordStored(own, value);
    }
  };
  SmallVector<Type> types =
      llvm::map_to_vector(old.getResults(), [&](Value result) -> Type {
        std::optional<Storage> storage = getStorage(result);
        return storage ? storage->getType(getTensorType(result).getAxes(),
                                          getGrid(result))
                       : result.getType();
      });

  Value condition = tensors.getControl(old.getCondition());
  auto loop =
      WhileOp::create(builder, types, condition, emitCarried(old.getInitial()));
  tensors.enterBlock();
  Block *body =
      builder.createBlock(&loop.getRegion(), {}, types,
                          SmallVector<Location>(types.size(), old.getLoc()));
  recordCarried(old.getBody()->getArguments(), body->getArguments());
  visitOps(old.getBody()->without_terminator());
  builder.setLoc(old.getLoc());
  condition = tensors.getControl(old.getYield().getCondition());
  YieldOp::create(builder, condition, emitCarried(old.getYield().getNext()));
  tensors.leaveBlock();
  builder.setInsertionPointAfter(loop);
  recordCarried(old.getResults(), loop.getResults());
}

/// Returns the grid of the quantizer that `value` is a copy from, or its own.
static Grid findOwnGrid(Value value) {
  Operation *op = value.getDefiningOp();
  while (op && (getCopiedOperands(op).size() == 1 || isa<ClampOp>(op)))
    op = (isa<ClampOp>(op) ? op->getOperand(0)
                           : getCopiedOperands(op).front().get())
             .getDefiningOp();
  auto quantize = dyn_cast_if_present<QuantizeOp>(op);
  Grid own = quantize ? quantize.getQuantizer().getGrid() : Grid();
  return own && own.range.contains(getGrid(value).range) ? own : getGrid(value);
}

/// A result that lies on no one grid gets as many bits as an f32 has.
Value Integerizer::emitResultCodes(Value old) {
  constexpr int kBits = std::numeric_limits<float>::digits;
  // As for a quantizer, the bound on the error is far from tight.
  constexpr double kMostError = 0x1p-8;
  MaybeForm form = tensors.getForm(old);
  if (!form || form->error > kMostError * form->getMagnitude())
    return tensors.getStored(old);
  builder.setLoc(old.getLoc());
  if (Grid grid = getGrid(old); grid && grid.eps.getPerTensorStep())
    return tensors.getCodes(
        old, Storage::forCaller(builder.getContext(), findOwnGrid(old)));
  double step =
      std::ldexp(2, std::ilogb(form->getMagnitude() + 0x1p-100) - kBits);
  Grid grid = Grid::get(EpsAttr::getPerTensor(builder.getContext(), step),
                        {-(1 << kBits), 1 << kBits});
  return Rescaler(builder, getTensorType(old).getAxes(), avoidsFloat,
                  kInnerTolerance)
      .emitCodes(*form, grid, Storage{builder.getI32Type()});
}

/// An op that meets another dialect stays, and reads tensors of its own types.
void Integerizer::keepInPlace(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    Value old = use.get();
    if (!isa<QTensorType>(old.getType()))
      continue;
    use.set(givesCodes && isa<func::ReturnOp>(op) ? emitResultCodes(old)
                                                  : tensors.getStored(old));
  }
  op->moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
  for (Region &region : op->getRegions())
    visitRegion(region);
  for (Value result : op->getResults())
    if (isa<QTensorType>(result.getType()))
      tensors.recordStored(result, result);
}

void Integerizer::visitOps(llvm::iterator_range<Block::iterator> ops) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(ops))) {
    builder.setLoc(op->getLoc());
    if (!isQTensorOp(op) || isPin(op) || isa<FromBuiltinOp, ToBuiltinOp>(op)) {
      keepInPlace(op);
      continue;
    }
    replaced.push_back(op);
    bool givesReals =
        op->getNumResults() == 1 && !getTensorType(op->getResult(0)).hasCodes();
    if (auto loop = dyn_cast<WhileOp>(op))
      visitLoop(loop);
    else if (MaybeForm form =
                 givesReals ? visitOrApproximate(op) : std::nullopt)
      tensors.recordForm(op->getResult(0), std::move(*form));
    else if (Value codes = givesReals ? Value() : emitCodesFromIntegers(op))
      tensors.recordStored(op->getResult(0), codes);
    else
      cloneAsItIs(op);
  }
}

/// The new ops of a block follow the old ones.
void Integerizer::visitRegion(Region &region) {
  OpBuilder::InsertionGuard guard(builder);
  for (Block *block : getBlocksSortedByDominance(region)) {
    tensors.enterBlock();
    builder.setInsertionPointToStart(block);
    for (BlockArgument argument : block->getArguments())
      if (isa<QTensorType>(argument.getType()))
        tensors.recordStored(argument, argument);
    Block::iterator first = builder.getInsertionPoint();
    builder.setInsertionPointToEnd(block);
    visitOps({first, block->end()});
    tensors.leaveBlock();
  }
}

static void dropFloatGrid(Value value) {
  if (auto type = dyn_cast<QTensorType>(value.getType());
      type && !type.hasCodes())
    setGrid(value, Grid::none());
}

/// No law gives floats a grid any more, so a pin must be taken on trust.
static void dropFloatGrids(Operation *op) {
  if (isPin(op)) {
    auto pin = cast<CastOp>(op);
    pin.setAssume(getGrid(pin) && !pin.getType().hasCodes());
  } else if (isQTensorOp(op)) {
    llvm::for_each(op->getResults(), dropFloatGrid);
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), dropFloatGrid);
  }
}

void Integerizer::run(bool mayRetype) {
  tensors.findCompared(function);
  visitRegion(function.getBody());
  for (Operation *op : llvm::reverse(replaced)) {
    op->dropAllUses();
    op->erase();
  }
  function.walk(dropFloatGrids);
  if (mayRetype)
    llvm::for_each(function.getArguments(), dropFloatGrid);
}

/// Each user of a tensor has asked for its codes anew, and many for none.
static LogicalResult removeRepeatedWork(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  DominanceInfo dominance(function);
  eliminateCommonSubExpressions(rewriter, dominance, function);
  RewritePatternSet patterns(function.getContext());
  RescaleOp::getCanonicalizationPatterns(patterns, function.getContext());
  return applyPatternsGreedily(function, std::move(patterns));
}

namespace {
struct Integerize final : qtensor::impl::IntegerizePassBase<Integerize> {
  using Base::Base;

  void runOnOperation() override {
    FunctionUses uses(getOperation());
    auto transform = [&](func::FuncOp function) {
      bool mayRetype = uses.mayRetype(function);
      Integerizer(function, requantize, codes && mayRetype).run(mayRetype);
      if (failed(removeRepeatedWork(function)))
        return failure();
      if (codes)
        return verifyNoFloat(function);
      return requantize == Requantize::Integer
                 ? verifyNoFloatBetweenQuantizers(function)
                 : success();
    };
    if (failed(transformFunctions(getOperation(), Precondition::EpsInferred,
                                  transform)))
      signalPassFailure();
  }
};
} // namespace
