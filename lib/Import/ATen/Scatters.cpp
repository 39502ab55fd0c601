//===- Scatters.cpp - Converters that write at computed positions ---------===//
//
// The IR has no writes, so each position looks for the last source that names
// it, and gathers that.
//
//===----------------------------------------------------------------------===//

#include "Aliases.h"
#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

/// Writes `source` into `target` at `indices` along `axis`. Along other axes
/// the indices may broadcast, and a `source` with no axes is a fill.
static Value scatterAlong(Emitter &e, Typed target, StaticAxis axis,
                          Typed indices, Typed source, bool wraps) {
  int64_t rank = getTensorType(target.value).getRank(), own = axis.index;
  // Reading the positions from a list makes reals of constant ones.
  Value checked = e.gather(e.iota(rank, own, axis.size),
                           getIndices(e, indices, axis.size, wraps), own);
  Real wanted{&e, e.unsqueeze(checked, own)};
  std::optional<Reduction> overSources =
      Reduction::over(e, wanted.value, Ints{own + 1});
  if (!overSources)
    return {};
  Real hits = wanted == wanted.with(e.iota(rank + 1, own, axis.size));
  Real numbers =
      wanted.with(e.iota(rank + 1, own + 1, overSources->getCount(), 1));
  Real last =
      wanted.with(overSources->finish(overSources->max(hits * numbers), false));
  Value written = convertDtype(e, source, target.dtype).value;
  if (written && getTensorType(written).getRank() != 0)
    written = e.gather(written, (last - 1).clamp(0, std::nullopt).value, own);
  return e.select(last.value, written, target.value);
}

/// Cuts `input` down to the sizes of `indices`, but for `axis`.
static Value cutToIndices(Emitter &e, Value input, Value indices,
                          std::optional<int64_t> axis) {
  for (auto [index, size] :
       llvm::enumerate(getTensorType(indices).getSizes())) {
    auto along = static_cast<int64_t>(index);
    if (input && along != axis && size.isStatic() &&
        size != getTensorType(input).getSize(along))
      input = e.slice(input, along, 0, size.getStatic());
  }
  return input;
}

static Typed scatterByIndices(Emitter &e, Typed target, int64_t dim,
                              Typed indices, Typed source,
                              std::monostate /*reduce*/) {
  std::optional<StaticAxis> axis = e.getStaticAxis(target.value, dim, "index");
  if (!axis)
    return {};
  int64_t rank = getTensorType(target.value).getRank();
  int64_t sourceRank = getTensorType(source.value).getRank();
  if (getTensorType(indices.value).getRank() != rank ||
      (sourceRank != 0 && sourceRank != rank))
    return {e.fail("scatter needs tensors with one number of axes")};
  if (sourceRank != 0)
    source.value = cutToIndices(e, source.value, indices.value, std::nullopt);
  Value part = cutToIndices(e, target.value, indices.value, axis->index);
  if (!part)
    return {};
  Value update = scatterAlong(e, {part, target.dtype}, *axis, indices, source,
                              /*wraps=*/false);
  return {writeThroughView(e, target.value, part, update), target.dtype};
}

template <bool Wraps>
static Typed scatterByList(Emitter &e, Typed target, int64_t dim, Typed indices,
                           Typed source) {
  std::optional<StaticAxis> axis = e.getStaticAxis(target.value, dim, "index");
  if (!axis)
    return {};
  SmallVector<Size> sizes(getTensorType(target.value).getRank(), 1);
  sizes[axis->index] = getTensorType(indices.value).getNumElements();
  if (std::optional<NDArray> known = getConstantElements(indices.value))
    indices.value = e.constant(
        NDArray::alongAxis(std::ssize(sizes), axis->index, known->getValues()));
  else
    indices.value = e.reshape(indices.value, sizes);
  return {scatterAlong(e, target, *axis, indices, source, Wraps), target.dtype};
}

/// A true element of the mask takes the next element of the source.
static Typed maskedScatter(Emitter &e, Typed target, Typed chosen,
                           Typed source) {
  if (chosen.dtype != Dtype::Bool)
    return {e.fail("masked_scatter needs a mask of booleans")};
  Value mask = chosen.value;
  QTensorType type = getTensorType(target.value);
  Value flags =
      e.reshape(e.broadcastTo(mask, type.getSizes()), type.getNumElements());
  Value flat =
      e.reshape(source.value, getTensorType(source.value).getNumElements());
  std::optional<StaticAxis> targets = e.getStaticAxis(flags, 0, "scan");
  std::optional<StaticAxis> sources = e.getStaticAxis(flat, 0, "index");
  if (!targets || !sources)
    return {};
  Real taken = emitScan(1 - (Real{&e, flags} == 0), *targets, std::plus<>());
  Real count = taken.with(e.slice(taken.value, 0, targets->size - 1, 1));
  e.failIf((count > static_cast<double>(sources->size)).value,
           describeInputs(mask) + " gives a mask that has more true elements "
                                  "than the source of masked_scatter has");
  Value positions =
      (taken - 1).clamp(0, static_cast<double>(sources->size - 1)).value;
  return {e.select(mask,
                   e.reshape(e.gather(flat, positions, 0), type.getSizes()),
                   target.value),
          target.dtype};
}

void aten::addScatterConverters(ConverterTable &table) {
  table.startGroup("Scattering");
  table.add({"aten::scatter"}, scatterByIndices);
  table.add({"aten::index_copy"}, scatterByList</*Wraps=*/false>);
  table.add({"aten::index_fill"}, scatterByList</*Wraps=*/true>);
  table.add({"aten::masked_scatter"}, maskedScatter);
}
