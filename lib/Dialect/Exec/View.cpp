//===- View.cpp - Strided views of buffers --------------------------------===//

#include "qtensor/Dialect/Exec/ExecOps.h"
#include "qtensor/Support/StridedView.h"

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

static ViewAttr toViewAttr(Type storageType, const StridedView &view) {
  return ViewAttr::get(storageType.getContext(), storageType, view.sizes,
                       view.strides, view.offset);
}

static StridedView toStridedView(ViewAttr view) {
  return {llvm::to_vector(view.getSizes()), llvm::to_vector(view.getStrides()),
          llvm::to_vector(view.getOffset())};
}

ViewAttr ViewAttr::getDense(Type storageType, ArrayRef<Size> sizes,
                            std::optional<int64_t> innerAxis) {
  return toViewAttr(storageType, StridedView::getDense(sizes, innerAxis));
}

ViewAttr ViewAttr::transpose(ArrayRef<int64_t> permutation) const {
  return toViewAttr(getStorageType(),
                    toStridedView(*this).transpose(permutation));
}

ViewAttr ViewAttr::slice(ArrayRef<Size> starts, ArrayRef<Size> sizes,
                         ArrayRef<int64_t> steps) const {
  return toViewAttr(getStorageType(),
                    toStridedView(*this).slice(starts, sizes, steps));
}

ViewAttr ViewAttr::reshape(ArrayRef<Size> sizes) const {
  std::optional<StridedView> view = toStridedView(*this).reshape(sizes);
  return view ? toViewAttr(getStorageType(), *view) : ViewAttr();
}
