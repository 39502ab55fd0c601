//===- MergeEpilogues.cpp - One epilogue for merged matmuls ---------------===//

#include "../Views.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include <cmath>

namespace mlir::qtensor {
#define GEN_PASS_DEF_MERGEEPILOGUESPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// The ops that each read one slice of a tensor, in the order of those.
struct Epilogues {
  int64_t axis;
  SmallVector<Operation *> ops;

  static std::optional<Epilogues> match(Value whole);
  /// Joins a constant of each op, which may vary along `axis` alone.
  NDArray join(function_ref<NDArray(Operation *)> getPart) const;
  NDArray joinOperands(unsigned index) const {
    return join([&](Operation *op) {
      return *getConstantElements(op->getOperand(index));
    });
  }
};
} // namespace

std::optional<Epilogues> Epilogues::match(Value whole) {
  SmallVector<SliceOp> slices;
  for (Operation *user : whole.getUsers())
    if (!slices.emplace_back(dyn_cast<SliceOp>(user)) || !user->hasOneUse() ||
        user->user_begin()->getBlock() != whole.getParentBlock() ||
        !slices.back().isStatic())
      return std::nullopt;
  if (slices.size() < 2)
    return std::nullopt;
  std::ranges::sort(slices, {},
                    [](SliceOp slice) { return slice.getStart().getStatic(); });

  Epilogues found{slices.front().getAxis(), {}};
  int64_t end = 0;
  auto isPerChannel = [&](Value operand) {
    std::optional<NDArray> constant = getConstantElements(operand);
    return constant && constant->size() == constant->getShape()[found.axis];
  };
  auto hasJoinableOperands = [&](Operation *op) {
    auto scale = dyn_cast<ScaleOp>(op);
    if (!scale)
      return llvm::all_of(op->getOperands().drop_front(), isPerChannel);
    return isSameTensor(scale.getStep(), found.ops.front()->getOperand(1)) &&
           scale.getStep().getType().getSize(found.axis) == 1 &&
           scale.getStep() != scale.getCounts();
  };
  for (SliceOp slice : slices) {
    Operation *op = found.ops.emplace_back(*slice->user_begin());
    if (slice.getAxis() != found.axis || slice.getStart() != end ||
        slice.getStep() != 1 || !isa<AddOp, RescaleOp, ScaleOp>(op) ||
        op->getName() != found.ops.front()->getName() ||
        !hasJoinableOperands(op) ||
        getTensorType(op->getResult(0)).getSizes() !=
            slice.getType().getSizes())
      return std::nullopt;
    end += slice.getCount().getStatic();
  }
  return getTensorType(whole).getSize(found.axis) == end ? std::optional(found)
                                                         : std::nullopt;
}

NDArray Epilogues::join(function_ref<NDArray(Operation *)> getPart) const {
  SmallVector<NDArray, 0> parts;
  for (Operation *op : ops) {
    QTensorType type = getTensorType(op->getResult(0));
    SmallVector<int64_t> shape(type.getRank(), 1);
    shape[axis] = type.getSize(axis).getStatic();
    parts.push_back(getPart(op).broadcastTo(shape));
  }
  return NDArray::concat(parts, axis).unbroadcast();
}

static bool areAlike(ArrayRef<Operation *> rescales) {
  return llvm::all_equal(llvm::map_range(rescales, [](Operation *op) {
    auto rescale = cast<RescaleOp>(op);
    QTensorType type = rescale.getType();
    return std::tuple(rescale.getSumType(), rescale.getRounding(),
                      type.getElementType(), type.getGrid().getCodeRange());
  }));
}

/// Returns the plain codes, of eps 1, or the floats that the rescales give.
static Value mergeRescales(ImplicitLocOpBuilder &b, Value sums,
                           const Epilogues &epilogues) {
  auto first = cast<RescaleOp>(epilogues.ops.front());
  QTensorType type = first.getType().withAxes(getTensorType(sums).getAxes());
  auto emitRescale = [&](QTensorType result, Value input, const NDArray &times,
                         const NDArray &plus, int64_t shift) -> Value {
    Value multiplier =
        ConstantOp::create(b, times, first.getSumType(), Grid::none());
    Value offset =
        ConstantOp::create(b, plus, first.getSumType(), Grid::none());
    return RescaleOp::create(b, result, input, multiplier, offset, shift,
                             first.getRounding());
  };
  NDArray times = epilogues.joinOperands(1), plus = epilogues.joinOperands(2);
  if (!type.hasCodes())
    return emitRescale(type, sums, times, plus, 0);

  // A code is the rounded sum plus a number of its own rescale.
  NDArray biases = epilogues.join([&](Operation *op) {
    auto rescale = cast<RescaleOp>(op);
    return NDArray::scalar(
        type.getRank(),
        static_cast<double>(getGrid(rescale).zeroPoint - rescale.getShift()));
  });
  auto [least, greatest] = biases.getBounds();
  Interval codes = type.getGrid().getCodeRange();
  auto one = EpsAttr::getPerTensor(b.getContext(), 1);
  type = type.withGrid(Grid::get(one, codes));
  if (least == greatest)
    return emitRescale(type, sums, times, plus, -std::llrint(least));
  Interval rounded =
      codes + Interval{-std::llrint(greatest), -std::llrint(least)};
  auto wide =
      QTensorType::get(type.getAxes(), b.getI32Type(), Grid::get(one, rounded));
  return emitRescale(type, emitRescale(wide, sums, times, plus, 0),
                     NDArray::scalar(type.getRank(), 1), biases, 0);
}

/// `op` is a merged contraction, or a step of its epilogue that has been
/// merged.
template <typename OpTy>
static LogicalResult mergeEpilogues(OpTy op, PatternRewriter &rewriter) {
  std::optional<Epilogues> epilogues = Epilogues::match(op);
  if (!epilogues)
    return failure();
  auto rescale = dyn_cast<RescaleOp>(epilogues->ops.front());
  if (rescale && (rescale.isFixedPoint() || !areAlike(epilogues->ops) ||
                  getGrid(rescale).getCodeRange().getBitWidth() > 16 ||
                  llvm::any_of(epilogues->ops, [](Operation *own) {
                    return own->getNumOperands() != 3;
                  })))
    return failure();

  // Its operands all come before the earliest of the ops.
  Operation *first = *std::ranges::min_element(
      epilogues->ops,
      [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
  rewriter.setInsertionPoint(first);
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value whole;
  if (rescale) {
    whole = mergeRescales(b, op, *epilogues);
  } else if (auto scale = dyn_cast<ScaleOp>(first)) {
    whole = ScaleOp::create(b, op.getType(), op, scale.getStep(),
                            scale.getAnySign());
  } else {
    Value bias = ConstantOp::create(b, epilogues->joinOperands(1),
                                    b.getF32Type(), Grid::none());
    whole = AddOp::create(b, op.getType(), op, bias);
  }
  for (Operation *epilogue : epilogues->ops) {
    auto old = cast<SliceOp>(epilogue->getOperand(0).getDefiningOp());
    b.setInsertionPoint(epilogue);
    QTensorType type = getTensorType(epilogue->getResult(0));
    b.setLoc(epilogue->getLoc());
    Value part =
        SliceOp::create(b, getTensorType(whole).withAxes(type.getAxes()), whole,
                        old.getAxis(), old.getStart(), old.getCount());
    rewriter.replaceOp(epilogue, type.hasCodes()
                                     ? ReinterpretOp::create(b, type, part)
                                     : part);
    rewriter.eraseOp(old);
  }
  return success();
}

namespace {
struct MergeEpilogues final
    : qtensor::impl::MergeEpiloguesPassBase<MergeEpilogues> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(mergeEpilogues<ContractOp>)
        .add(mergeEpilogues<RescaleOp>)
        .add(mergeEpilogues<ScaleOp>);
    RescaleOp::getCanonicalizationPatterns(patterns, &getContext());
    if (failed(rewriteFunctions(getOperation(), Precondition::EpsInferred,
                                std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
