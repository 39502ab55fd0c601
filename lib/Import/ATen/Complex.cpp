//===- Complex.cpp - Complex tensors, as pairs of reals -------------------===//
//
// Every other op on a complex tensor is decomposed into these and real ones.
//
//===----------------------------------------------------------------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

static Typed viewAsComplex(Emitter &e, Typed parts) {
  SmallVector<Size> sizes = getTensorType(parts.value).getSizes();
  if (parts.dtype != Dtype::Float32 || sizes.empty() || sizes.back() != 2)
    return {e.fail("a complex tensor is made of float32, with a last axis of "
                   "size 2")};
  return {parts.value, Dtype::Complex64};
}

static Value viewAsReal(Emitter &, Complex z) { return z.tensor->value; }

static Argument getComplexSize(Emitter &e, Complex z,
                               std::optional<int64_t> dim) {
  Sequence sizes;
  for (Size size : z.tensor->getSizes())
    sizes.elements.push_back(pack(size));
  if (!dim)
    return sizes;
  std::optional<int64_t> axis = e.wrapAxis(*dim, std::ssize(sizes.elements));
  return axis ? sizes.elements[*axis] : Poison();
}

static Size getComplexRank(Emitter &, Complex z) {
  return std::ssize(z.tensor->getSizes());
}

static Size countComplexElements(Emitter &, Complex z) {
  return getProduct(z.tensor->getSizes());
}

static Size getComplexDtype(Emitter &, Complex z) {
  return llvm::to_underlying(z.tensor->dtype);
}

void aten::addComplexConverters(ConverterTable &table) {
  table.startGroup("Complex tensors");
  table.add({"aten::view_as_complex"}, viewAsComplex, ResultKind::View);
  table.add({"aten::view_as_real"}, viewAsReal, ResultKind::View);
  table.add({"aten::size", "prim::shape"}, getComplexSize);
  table.add({"aten::dim"}, getComplexRank);
  table.add({"aten::numel"}, countComplexElements);
  table.add({"prim::dtype"}, getComplexDtype);
}
