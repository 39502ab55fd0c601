//===- View.cpp - Strided views of buffers --------------------------------===//

#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::exec;

LogicalResult ViewAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               Type storageType, ArrayRef<Size> sizes,
                               ArrayRef<Size> strides, ArrayRef<Size>) {
  if (!storageType.isIntOrFloat() || sizes.size() != strides.size())
    return emitError() << "a view needs a scalar type, and a stride for each "
                          "of its sizes";
  return success();
}

ViewAttr ViewAttr::getDense(Type storageType, ArrayRef<Size> sizes,
                            std::optional<int64_t> innerAxis) {
  SmallVector<Size> strides(sizes.size());
  Size stride = innerAxis ? sizes[*innerAxis] : 1;
  for (int64_t axis : llvm::reverse(llvm::seq(std::ssize(sizes)))) {
    if (axis == innerAxis)
      continue;
    strides[axis] = stride;
    stride = stride * sizes[axis];
  }
  return get(storageType.getContext(), storageType, sizes, strides, {});
}

ViewAttr ViewAttr::transpose(ArrayRef<int64_t> permutation) const {
  return get(getContext(), getStorageType(),
             applyPermutation(getSizes(), permutation),
             applyPermutation(getStrides(), permutation), getOffset());
}

ViewAttr ViewAttr::slice(ArrayRef<Size> starts, ArrayRef<Size> sizes,
                         ArrayRef<int64_t> steps) const {
  SmallVector<Size> strides(getStrides()), offset(getOffset());
  for (auto [start, stride] : llvm::zip_equal(starts, strides))
    addToSum(offset, stride * start);
  for (auto [step, stride] : llvm::zip(steps, strides))
    stride = stride * step;
  return get(getContext(), getStorageType(), sizes, strides, offset);
}

ViewAttr ViewAttr::reshape(ArrayRef<Size> newSizes) const {
  // The axes form runs, within each of which elements are evenly spaced.
  struct Run {
    Size size;
    Size stride;
  };
  SmallVector<Run> runs;
  for (auto [size, stride] : llvm::zip_equal(getSizes(), getStrides())) {
    if (size == 1)
      continue;
    if (!runs.empty() && runs.back().stride == size * stride)
      runs.back() = {runs.back().size * size, stride};
    else
      runs.push_back({size, stride});
  }

  // Each new axis, from the last, must be carved out of a single run.
  SmallVector<Size> strides(newSizes.size(), 0);
  for (auto [size, stride] :
       llvm::reverse(llvm::zip_equal(newSizes, strides))) {
    if (size == 1)
      continue;
    std::optional<Size> rest = runs.back().size.divide(size);
    if (!rest)
      return {};
    stride = runs.back().stride;
    runs.back() = {*rest, stride * size};
    if (*rest == 1)
      runs.pop_back();
  }
  return get(getContext(), getStorageType(), newSizes, strides, getOffset());
}
