//===- Reduction.cpp - Sums and maxima along whole axes -------------------===//

#include "qtensor/Import/Builder/Reduction.h"

using namespace mlir;
using namespace mlir::qtensor;

std::optional<Reduction> Reduction::over(Emitter &e, Value input,
                                         const std::optional<Ints> &dims) {
  if (!input)
    return std::nullopt;
  int64_t rank = getTensorType(input).getRank();
  Reduction reduction{{}, getTensorType(input).getSizes()};
  for (int64_t dim :
       dims && !dims->empty() ? *dims : llvm::to_vector(llvm::seq(rank))) {
    std::optional<int64_t> axis = e.wrapAxis(dim, rank);
    if (!axis)
      return std::nullopt;
    reduction.axes.push_back(*axis);
  }
  llvm::sort(reduction.axes);
  reduction.axes.erase(llvm::unique(reduction.axes), reduction.axes.end());
  return reduction;
}

Size Reduction::getCount() const {
  return getProduct(
      llvm::map_to_vector(axes, [&](int64_t axis) { return sizes[axis]; }));
}

Real Reduction::count(Real like) const {
  Size all = getCount();
  if (all.isStatic())
    return like.with(static_cast<double>(all.getStatic()));
  return like.with(like.emitter->dropEps(like.emitter->iota(1, 0, 1, all)));
}

Real Reduction::getPositions(Real like) const {
  return like.with(
      like.emitter->iota(std::ssize(sizes), axes.front(), getCount()));
}

void Reduction::requireElements(Real x) const {
  Emitter &e = *x.emitter;
  for (int64_t axis : axes) {
    Size size = sizes[axis];
    if (size.isStatic())
      continue;
    // A slice has a call check its sizes before it runs, but on every path, and
    // for each term of a sum.
    if (e.conditions.empty() &&
        llvm::none_of(size.getSymbols(), std::mem_fn(&Symbol::isDerived)))
      e.slice(x.value, axis, 0, 1);
    else
      e.failIf((x.with(e.number(size)) < 1).value,
               "an axis of size " + size.str() +
                   " is empty, and so has no maximum or minimum");
  }
}

Real Reduction::sum(Real x) const {
  return x.with(x.emitter->reduce(PoolKind::Sum, x.value, axes));
}

Real Reduction::max(Real x) const {
  return x.with(x.emitter->reduce(PoolKind::Max, x.value, axes));
}

Value Reduction::finish(Real x, std::optional<bool> keepDims) const {
  return keepDims.value_or(false) ? x.value : x.emitter->squeeze(x.value, axes);
}
