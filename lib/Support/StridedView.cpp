//===- StridedView.cpp - Where a tensor's elements lie in memory ----------===//

#include "qtensor/Support/StridedView.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

StridedView StridedView::getDense(ArrayRef<Size> sizes,
                                  std::optional<int64_t> innerAxis) {
  SmallVector<Size> strides(sizes.size());
  Size stride = innerAxis ? sizes[*innerAxis] : 1;
  for (int64_t axis : llvm::reverse(llvm::seq(std::ssize(sizes)))) {
    if (axis == innerAxis)
      continue;
    strides[axis] = stride;
    stride = stride * sizes[axis];
  }
  return {llvm::to_vector(sizes), strides};
}

StridedView StridedView::transpose(ArrayRef<int64_t> permutation) const {
  return {applyPermutation(sizes, permutation),
          applyPermutation(strides, permutation), offset};
}

StridedView StridedView::slice(ArrayRef<Size> starts, ArrayRef<Size> newSizes,
                               ArrayRef<int64_t> steps) const {
  StridedView part{llvm::to_vector(newSizes), strides, offset};
  for (auto [start, stride] : llvm::zip_equal(starts, strides))
    addToSum(part.offset, stride * start);
  for (auto [step, stride] : llvm::zip(steps, part.strides))
    stride = stride * step;
  return part;
}

std::optional<StridedView> StridedView::reshape(ArrayRef<Size> newSizes) const {
  // The axes form runs, within each of which elements are evenly spaced.
  struct Run {
    Size size;
    Size stride;
  };
  SmallVector<Run> runs;
  for (auto [size, stride] : llvm::zip_equal(sizes, strides)) {
    if (size == 1)
      continue;
    if (!runs.empty() && runs.back().stride == size * stride)
      runs.back() = {runs.back().size * size, stride};
    else
      runs.push_back({size, stride});
  }

  // Each new axis, from the last, must be carved out of a single run.
  SmallVector<Size> newStrides(newSizes.size(), 0);
  for (auto [size, stride] :
       llvm::reverse(llvm::zip_equal(newSizes, newStrides))) {
    if (size == 1)
      continue;
    std::optional<Size> rest = runs.back().size.divide(size);
    if (!rest)
      return std::nullopt;
    stride = runs.back().stride;
    runs.back() = {*rest, stride * size};
    if (*rest == 1)
      runs.pop_back();
  }
  return StridedView{llvm::to_vector(newSizes), newStrides, offset};
}
