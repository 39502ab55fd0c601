//===- Dims.cpp - dim, bind, order and index ------------------------------===//

#include "OpSupport.h"

#include "../OpSyntax.h"

using namespace mlir;
using namespace mlir::qtensor;

static SmallVector<ValueRange> splitIntoGroups(ValueRange dims,
                                               ArrayRef<int64_t> groups) {
  SmallVector<ValueRange> grouped;
  for (int64_t count : groups) {
    grouped.push_back(dims.take_front(count));
    dims = dims.drop_front(count);
  }
  return grouped;
}

SmallVector<ValueRange> BindOp::getGroupedDims() {
  return splitIntoGroups(getDims(), getGroups());
}

SmallVector<ValueRange> OrderOp::getGroupedDims() {
  return splitIntoGroups(getDims(), getGroups());
}

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

ParseResult
qtensor::parseGroups(OpAsmParser &parser,
                     SmallVectorImpl<OpAsmParser::UnresolvedOperand> &dims,
                     DenseI64ArrayAttr &groups) {
  SmallVector<int64_t> counts;
  auto parseGroup = [&]() -> ParseResult {
    int64_t before = std::ssize(dims);
    if (succeeded(parser.parseOptionalLParen())) {
      if (parser.parseOperandList(dims) || parser.parseRParen())
        return failure();
    } else if (failed(parser.parseOptionalKeyword("_")) &&
               parser.parseOperand(dims.emplace_back())) {
      return failure();
    }
    counts.push_back(std::ssize(dims) - before);
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseGroup))
    return failure();
  groups = parser.getBuilder().getDenseI64ArrayAttr(counts);
  return success();
}

void qtensor::printGroups(OpAsmPrinter &printer, Operation *, ValueRange dims,
                          ArrayRef<int64_t> groups) {
  printer << '[';
  llvm::interleaveComma(splitIntoGroups(dims, groups), printer,
                        [&](ValueRange group) {
                          if (group.empty())
                            printer << '_';
                          else if (group.size() == 1)
                            printer << group;
                          else
                            printer << '(' << group << ')';
                        });
  printer << ']';
}

//===----------------------------------------------------------------------===//
// Axes and verifiers
//===----------------------------------------------------------------------===//

template <typename OpTy>
static LogicalResult verifyGroups(OpTy op) {
  // bind_c1, order_c1
  int64_t left = std::ssize(op.getDims());
  for (int64_t count : op.getGroups())
    left -= left < 0 ? 0 : count;
  if (left != 0)
    return op.emitOpError("needs groups that add up to its number of dims");
  return success();
}

FailureOr<SmallVector<Axis>> BindOp::inferAxes() {
  // bind_c2
  ArrayRef<Axis> axes = getInput().getType().getAxes();
  if (getGroups().size() != axes.size())
    return emitOpError() << "needs an entry for each axis of " << axes;
  SmallVector<Axis> kept;
  for (auto [axis, count] : llvm::zip_equal(axes, getGroups()))
    if (count == 0)
      kept.push_back(axis);
  return kept;
}

/// The sizes of the new axes are taken on trust, until dims are resolved.
FailureOr<SmallVector<Axis>> OrderOp::inferAxes() {
  // order_c2
  ArrayRef<Axis> declared = getType().getAxes();
  if (llvm::is_contained(getGroups(), 0) ||
      declared.size() < getGroups().size())
    return emitOpError("must give an axis for each group of one or more dims");
  SmallVector<Axis> axes(declared.take_front(getGroups().size()));
  for (Axis axis : getInput().getType().getAxes()) {
    axes.push_back({axis.size});
    offerName(axes, axes.size() - 1, axis.name);
  }
  return axes;
}

LogicalResult BindOp::verify() { return verifyGroups(*this); }

LogicalResult OrderOp::verify() { return verifyGroups(*this); }

LogicalResult IndexOp::verify() {
  // index_c1
  return getType().getRank() == 0 ? success()
                                  : emitOpError("must give no positional axes");
}

//===----------------------------------------------------------------------===//
// Canonicalization
//===----------------------------------------------------------------------===//

/// Drops an `order` that puts back the leading axes which a `bind` has taken.
/// Nothing else may use the dims, or need to learn their sizes from the two.
LogicalResult OrderOp::canonicalize(OrderOp op, PatternRewriter &rewriter) {
  auto bind = op.getInput().getDefiningOp<BindOp>();
  if (!bind || !bind->hasOneUse() || bind.getDims() != op.getDims() ||
      bind.getGroups().take_front(op.getGroups().size()) != op.getGroups() ||
      op.getGroups().size() != op.getDims().size())
    return failure();
  for (auto [dim, axis] : llvm::zip(op.getDims(), op.getType().getAxes())) {
    auto source = dim.getDefiningOp<DimOp>();
    if (!source || !dim.hasNUses(2) ||
        (source.getSizeAttr() && source.getSizeAttr().getValue() != axis.size))
      return failure();
  }
  return replaceIfSameType(op, bind.getInput(), rewriter);
}
