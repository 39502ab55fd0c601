//===- Names.cpp - name, align, regroup and dot ---------------------------===//

#include "OpSupport.h"

using namespace mlir;
using namespace mlir::qtensor;

static InFlightDiagnostic emitNameError(Operation *op, const Twine &problem) {
  InFlightDiagnostic error = op->emitOpError(problem);
  error << "; the axes are " << getTensorType(op->getOperand(0)).getAxes();
  for (Value operand : op->getOperands().drop_front())
    error << " and " << getTensorType(operand).getAxes();
  return error;
}

static std::string quote(Attribute name) {
  return "'" + cast<StringAttr>(name).str() + "'";
}

static LogicalResult verifyDistinct(Operation *op, ArrayAttr names) {
  llvm::SmallDenseSet<Attribute> seen;
  for (Attribute name : names)
    if (!seen.insert(name).second)
      return emitNameError(op, "lists the name " + quote(name) + " twice");
  return success();
}

/// Checks that `names` are distinct, and that each is the name of one of
/// `axes`.
static LogicalResult verifyPresent(Operation *op, ArrayAttr names,
                                   ArrayRef<Axis> axes) {
  for (auto name : names.getAsRange<StringAttr>())
    if (!findAxis(axes, name))
      return emitNameError(op, "finds no axis named " + quote(name));
  return verifyDistinct(op, names);
}

FailureOr<SmallVector<Axis>> NameOp::inferAxes() {
  // name_c1
  if (getInput().getType().getSizes() != getType().getSizes())
    return emitNameError(*this,
                         "cannot name " + formatAxes(getType().getAxes()));
  return SmallVector<Axis>(getType().getAxes());
}

/// An axis that has no name yet may still get one, which this op would remove.
LogicalResult NameOp::canonicalize(NameOp op, PatternRewriter &rewriter) {
  if (!llvm::all_of(op.getType().getAxes(), std::mem_fn(&Axis::name)))
    return failure();
  return replaceIfSameType(op, op.getInput(), rewriter);
}

FailureOr<SmallVector<Axis>> AlignOp::inferAxes() {
  // align_c1, align_c2
  if (failed(verifyDistinct(*this, getNames())))
    return failure();
  ArrayRef<Axis> input = getInput().getType().getAxes();
  SmallVector<Axis> axes;
  for (auto name : getNames().getAsRange<StringAttr>()) {
    std::optional<int64_t> index = findAxis(input, name);
    axes.push_back(index ? input[*index] : Axis());
  }
  for (auto [index, axis] : llvm::enumerate(input))
    if (!findAxis(axes, axis.name))
      return emitNameError(*this, "has no place for axis " + Twine(index))
             << ", and the list is " << getNames();
  return axes;
}

/// Returns the positions of those of `names` that `value` has.
static SmallVector<int64_t> findAxes(Value value, ArrayAttr names) {
  SmallVector<int64_t> positions;
  for (auto name : names.getAsRange<StringAttr>())
    if (auto position = findAxis(getTensorType(value).getAxes(), name))
      positions.push_back(*position);
  return positions;
}

SmallVector<int64_t> AlignOp::getPermutation() {
  return findAxes(getInput(), getNames());
}

SmallVector<int64_t> RegroupOp::getPermutation() {
  SmallVector<int64_t> merged = findAxes(getInput(), getFrom()), permutation;
  for (int64_t axis : llvm::seq(getInput().getType().getRank())) {
    if (axis == *llvm::min_element(merged))
      llvm::append_range(permutation, merged);
    else if (!llvm::is_contained(merged, axis))
      permutation.push_back(axis);
  }
  return permutation;
}

FailureOr<SmallVector<Axis>> RegroupOp::inferAxes() {
  // regroup_c1, regroup_c2
  ArrayRef<Axis> input = getInput().getType().getAxes();
  if (failed(verifyPresent(*this, getFrom(), input)) ||
      failed(verifyDistinct(*this, getInto())))
    return failure();
  SmallVector<Axis> axes;
  std::optional<size_t> position;
  Size merged;
  for (Axis axis : input) {
    if (llvm::is_contained(getFrom(), axis.name)) {
      position = position.value_or(axes.size());
      merged = merged * axis.size;
    } else if (llvm::is_contained(getInto(), axis.name)) {
      return emitNameError(*this,
                           "would give two axes the name " + quote(axis.name));
    } else {
      axes.push_back(axis);
    }
  }

  // regroup_c3
  SmallVector<Size> sizes = getType().getSizes();
  if (sizes.size() != axes.size() + getInto().size())
    return emitNameError(*this,
                         "cannot give " + formatAxes(getType().getAxes()));
  ArrayRef<Size> parts = ArrayRef(sizes).slice(*position, getInto().size());
  SmallVector<Axis> split;
  for (auto [size, name] : llvm::zip_equal(parts, getInto()))
    split.push_back({size, cast<StringAttr>(name)});
  if (getProduct(parts) != merged)
    return emitNameError(*this, "cannot split " + formatAxes(Axis{merged}) +
                                    " into " + formatAxes(split));
  axes.insert(axes.begin() + *position, split.begin(), split.end());
  return axes;
}

FailureOr<SmallVector<Axis>> DotOp::inferAxes() {
  // dot_c1, dot_c2, dot_c3
  SmallVector<Axis> axes;
  for (Value operand : getOperands()) {
    for (Axis axis : getTensorType(operand).getAxes()) {
      std::optional<int64_t> earlier = findAxis(axes, axis.name);
      if (!axis.name)
        return emitNameError(*this, "needs a name on every axis");
      if (!earlier)
        axes.push_back(axis);
      else if (axes[*earlier].size != axis.size)
        return emitNameError(*this, "finds two sizes for the name " +
                                        quote(axis.name));
    }
  }
  if (failed(verifyPresent(*this, getOver(), axes)))
    return failure();
  llvm::erase_if(axes, [&](Axis axis) {
    return llvm::is_contained(getOver(), axis.name);
  });
  return axes;
}
