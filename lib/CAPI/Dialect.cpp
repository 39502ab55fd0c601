//===- Dialect.cpp - The qtensor dialect, for MLIR's C API ----------------===//

#include "qtensor-c/Dialect.h"

#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include "mlir/CAPI/Registration.h"

using namespace mlir;
using namespace mlir::qtensor;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(QTensor, qtensor, QTensorDialect)

bool qtensorAttributeIsAEps(MlirAttribute attr) {
  return isa<EpsAttr>(unwrap(attr));
}

MlirAttribute qtensorEpsAttrGet(MlirLocation loc, intptr_t numFactors,
                                const QTensorEpsFactor *factors) {
  MLIRContext *context = unwrap(loc).getContext();
  SmallVector<EpsFactor> own;
  for (const QTensorEpsFactor &factor : ArrayRef(factors, numFactors))
    own.push_back({factor.axis == QTENSOR_NO_AXIS ? std::nullopt
                                                  : std::optional(factor.axis),
                   DenseF64ArrayAttr::get(
                       context, ArrayRef(factor.steps, factor.numSteps))});
  return wrap(EpsAttr::getChecked([&] { return emitError(unwrap(loc)); },
                                  context, ArrayRef(own)));
}

intptr_t qtensorEpsAttrGetNumFactors(MlirAttribute eps) {
  return std::ssize(cast<EpsAttr>(unwrap(eps)).getFactors());
}

QTensorEpsFactor qtensorEpsAttrGetFactor(MlirAttribute eps, intptr_t index) {
  const EpsFactor &factor = cast<EpsAttr>(unwrap(eps)).getFactors()[index];
  ArrayRef<double> steps = factor.steps.asArrayRef();
  return {factor.axis.value_or(QTENSOR_NO_AXIS), std::ssize(steps),
          steps.data()};
}

bool qtensorTypeIsATensor(MlirType type) {
  return isa<QTensorType>(unwrap(type));
}

static FailureOr<Axis> unwrapAxis(QTensorAxis axis, Location loc) {
  MLIRContext *context = loc.getContext();
  StringAttr name =
      axis.name.length ? StringAttr::get(context, unwrap(axis.name)) : nullptr;
  if (!axis.isDynamic)
    return Axis{axis.size, name};
  if (!name)
    return emitError(loc, "a dynamic axis needs a name");
  auto symbol =
      Symbol::getChecked([&] { return emitError(loc); }, name, axis.size);
  if (!symbol)
    return failure();
  return Axis{Size(symbol), name};
}

MlirType qtensorTensorTypeGet(MlirLocation loc, intptr_t rank,
                              const QTensorAxis *axes, MlirType elementType,
                              const QTensorGrid *grid) {
  SmallVector<Axis> ownAxes;
  for (QTensorAxis axis : ArrayRef(axes, rank)) {
    FailureOr<Axis> own = unwrapAxis(axis, unwrap(loc));
    if (failed(own))
      return {};
    ownAxes.push_back(*own);
  }
  Grid ownGrid = grid ? Grid::none() : Grid();
  if (grid && unwrap(grid->eps))
    ownGrid = {/*isInferred=*/true, cast<EpsAttr>(unwrap(grid->eps)),
               grid->zeroPoint, Interval{grid->low, grid->high}};
  return wrap(QTensorType::getChecked(
      [&] { return emitError(unwrap(loc)); }, unwrap(loc).getContext(),
      ArrayRef(ownAxes), unwrap(elementType), ownGrid));
}

intptr_t qtensorTensorTypeGetRank(MlirType type) {
  return cast<QTensorType>(unwrap(type)).getRank();
}

QTensorAxis qtensorTensorTypeGetAxis(MlirType type, intptr_t index) {
  Axis axis = cast<QTensorType>(unwrap(type)).getAxes()[index];
  return {wrap(axis.name ? axis.name.getValue() : ""),
          axis.size.getUpperBound(), !axis.size.isStatic()};
}

MlirType qtensorTensorTypeGetElementType(MlirType type) {
  return wrap(cast<QTensorType>(unwrap(type)).getElementType());
}

bool qtensorTensorTypeGetGrid(MlirType type, QTensorGrid *grid) {
  Grid own = cast<QTensorType>(unwrap(type)).getGrid();
  *grid = {wrap(own.eps), own.zeroPoint, own.range.low, own.range.high};
  return own.isInferred;
}
