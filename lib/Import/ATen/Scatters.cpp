//===- Scatters.cpp - Converters that write at computed positions ---------===//

#include "Aliases.h"
#include "Converter.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace {
/// Where a scatter writes. The indices have been checked.
struct Destination {
  Typed target;
  int64_t axis;
  Value indices;
};
} // namespace

/// Writes `source`, which has the rank of the target, by the `reduction` that
/// PyTorch names. Unless it `includesOld`, those elements take no part.
static Value emitScatter(Emitter &e, Destination to, Typed source,
                         StringRef reduction, bool includesOld = true) {
  Dtype dtype = to.target.dtype;
  if (dtype != Dtype::Float32 && !isIntegral(dtype))
    return e.fail("cannot scatter into a tensor of " + getName(dtype));
  Real old{&e, to.target.value}, x{&e, convertDtype(e, source, dtype).value};
  if (!old.value || !x.value)
    return {};
  int64_t rank = getTensorType(old.value).getRank();
  auto update = [&](Update kind, Real base, Real values) {
    return base.with(
        e.scatter(kind, base.value, to.indices, values.value, to.axis));
  };
  auto number = [&](double value) {
    return old.with(e.constant(NDArray::scalar(rank, value)));
  };
  auto startFrom = [&](Real neutral) {
    return includesOld ? old : update(Update::Replace, old, neutral);
  };
  if (reduction == "replace")
    return update(Update::Replace, old, x).value;
  if (reduction == "amax")
    return update(Update::Max, startFrom(x), x).value;
  if (reduction == "amin")
    return (-update(Update::Max, -startFrom(x), -x)).value;
  if (reduction == "prod" || reduction == "multiply")
    return wrapAround(e, update(Update::Product, startFrom(number(1)), x).value,
                      dtype);
  if (reduction != "sum" && reduction != "add" && reduction != "mean")
    return e.fail("unsupported reduction '" + reduction + "'");

  Value sums =
      wrapAround(e, update(Update::Sum, startFrom(number(0)), x).value, dtype);
  if (reduction != "mean" || !sums || !to.indices)
    return sums;
  SmallVector<Size> sizes = getTensorType(to.indices).getSizes();
  sizes[to.axis] = getTensorType(sums).getSize(to.axis);
  Real zeros = old.with(e.broadcastTo(e.scalar(0), sizes));
  Real ones = old.with(e.dequantize(e.indices(NDArray::scalar(rank, 1))));
  Real counts =
      (update(Update::Sum, zeros, ones) + includesOld).clamp(1, std::nullopt);
  if (!isIntegral(dtype))
    return e.div(sums, counts.value);
  return wrapAround(e, emitQuotient(e, sums, counts.value, Rounding::Floor),
                    dtype);
}

//===----------------------------------------------------------------------===//
// An index for each element
//===----------------------------------------------------------------------===//

/// Cuts `input` down to the sizes of `indices`, but for `axis`.
static Value cutToIndices(Emitter &e, Value input, Value indices,
                          std::optional<int64_t> axis) {
  for (auto [index, size] :
       llvm::enumerate(getTensorType(indices).getSizes())) {
    auto along = static_cast<int64_t>(index);
    if (input && along != axis && size != getTensorType(input).getSize(along))
      input = e.slice(input, along, 0, size);
  }
  return input;
}

static Typed scatterAndReduce(Emitter &e, Typed target, int64_t dim,
                              Typed indices, Typed source,
                              std::optional<StringRef> reduction,
                              std::optional<bool> includesOld) {
  QTensorType type = getTensorType(target.value);
  std::optional<int64_t> axis = e.wrapAxis(dim, type.getRank());
  if (!axis)
    return {};
  int64_t sourceRank = getTensorType(source.value).getRank();
  if (getTensorType(indices.value).getRank() != type.getRank() ||
      (sourceRank != 0 && sourceRank != type.getRank()))
    return {e.fail("scatter needs tensors with one number of axes")};
  source = convertDtype(e, source, target.dtype);
  source.value = sourceRank == 0 ? e.unsqueeze(source.value, 0, type.getRank())
                                 : cutToIndices(e, source.value, indices.value,
                                                std::nullopt);
  Value part = cutToIndices(e, target.value, indices.value, axis);
  Value update = emitScatter(e,
                             {{part, target.dtype},
                              *axis,
                              getIndices(e, indices, type.getSize(*axis))},
                             source, reduction.value_or("replace"),
                             includesOld.value_or(true));
  return {writeThroughView(e, target.value, part, update), target.dtype};
}

static Typed scatterAndAdd(Emitter &e, Typed target, int64_t dim, Typed indices,
                           Typed source) {
  return scatterAndReduce(e, target, dim, indices, source, "sum", true);
}

//===----------------------------------------------------------------------===//
// An index for each slice
//===----------------------------------------------------------------------===//

/// Lays `indices` out along one of `rank` axes.
static Value listAlong(Emitter &e, Value indices, int64_t rank, int64_t axis) {
  if (!indices)
    return {};
  if (std::optional<NDArray> known = getConstantElements(indices))
    return e.indices(NDArray::alongAxis(rank, axis, known->getValues()));
  SmallVector<Size> sizes(rank, 1);
  sizes[axis] = getTensorType(indices).getNumElements();
  return e.reshape(indices, sizes);
}

template <bool Wraps>
static Typed reduceSlices(Emitter &e, Typed target, int64_t dim, Typed indices,
                          Typed source, std::optional<StringRef> reduction,
                          std::optional<bool> includesOld) {
  QTensorType type = getTensorType(target.value);
  std::optional<int64_t> axis = e.wrapAxis(dim, type.getRank());
  source = convertDtype(e, source, target.dtype);
  if (!axis || !source.value)
    return {};
  if (getTensorType(source.value).getRank() == 0)
    source.value = e.unsqueeze(source.value, 0, type.getRank());
  Value positions =
      listAlong(e, getIndices(e, indices, type.getSize(*axis), Wraps),
                type.getRank(), *axis);
  return {emitScatter(e, {target, *axis, positions}, source,
                      reduction.value_or("replace"),
                      includesOld.value_or(true)),
          target.dtype};
}

static Typed addSlices(Emitter &e, Typed target, int64_t dim, Typed indices,
                       Typed source, double alpha) {
  source.value = (Real{&e, source.value} * alpha).value;
  return reduceSlices</*Wraps=*/false>(e, target, dim, indices, source, "sum",
                                       /*includesOld=*/true);
}

//===----------------------------------------------------------------------===//
// Assignments
//===----------------------------------------------------------------------===//

/// Drops axes of size 1 from the front of `source`, which an assignment may
/// have to spare, and broadcasts it to `sizes`.
static Value spreadOver(Emitter &e, Value source, ArrayRef<Size> sizes) {
  int64_t excess =
      source ? getTensorType(source).getRank() - std::ssize(sizes) : 0;
  return e.broadcastTo(e.squeeze(source, llvm::to_vector(llvm::seq(
                                             std::max<int64_t>(excess, 0)))),
                       sizes);
}

/// Handles `x[mask] = y`, where each chosen position gets the same.
static Value assignWhere(Emitter &e, Typed target, int64_t axis, Value mask,
                         Value source, bool accumulates) {
  SmallVector<Size> sizes = getTensorType(target.value).getSizes();
  int64_t end = axis + getTensorType(mask).getRank();
  if (end > std::ssize(sizes))
    return e.fail("this mask has too many axes");
  int64_t numAfter = std::ssize(sizes) - end;
  // The source's axis in front of those stands for the chosen positions.
  source = e.unsqueeze(
      source, 0,
      std::max<int64_t>(axis + 1 + numAfter - getTensorType(source).getRank(),
                        0));
  int64_t chosen = source ? getTensorType(source).getRank() - numAfter - 1 : 0;
  if (!source || getTensorType(source).getSize(chosen) != 1)
    return e.fail("an assignment through a mask must give each position the "
                  "same; their number depends on the data");
  source = e.unsqueeze(e.squeeze(source, chosen), chosen, end - axis);
  source = e.squeeze(source, llvm::to_vector(llvm::seq(chosen - axis)));
  if (accumulates)
    source = wrapAround(e, e.add(target.value, source), target.dtype);
  return e.select(e.unsqueeze(mask, end - axis, numAfter), source,
                  target.value);
}

static Typed assignByIndices(Emitter &e, Typed target,
                             const SmallVector<std::optional<Typed>> &indices,
                             Typed source, bool accumulates) {
  if (isQuantized(target.dtype))
    return {e.fail("cannot assign to a tensor of quantized dtype")};
  source = convertDtype(e, source, target.dtype);
  if (!source.value)
    return {};
  auto isTensor = [](const auto &index) { return index.has_value(); };
  if (const auto *first = llvm::find_if(indices, isTensor);
      llvm::count_if(indices, isTensor) == 1 && (*first)->dtype == Dtype::Bool)
    return {assignWhere(e, target, first - indices.begin(), (*first)->value,
                        source.value, accumulates),
            target.dtype};

  std::optional<MergedAxes> merged = MergedAxes::get(e, target.value, indices);
  if (!merged || !merged->input)
    return {};
  int64_t axis = merged->axis;
  SmallVector<Size> flat = getTensorType(merged->input).getSizes(),
                    sizes = flat;
  SmallVector<Size> own = getTensorType(merged->indices).getSizes();
  sizes.insert(sizes.erase(sizes.begin() + axis), own.begin(), own.end());
  flat[axis] = getProduct(own);
  source.value = e.reshape(spreadOver(e, source.value, sizes), flat);

  Value result;
  // Known positions become slices, which keep steps that vary along the axis.
  if (std::optional<NDArray> known = getConstantElements(merged->indices);
      known && !accumulates)
    result =
        scatter(e, merged->input, axis, Ints(known->getValues()), source.value);
  else
    result =
        emitScatter(e,
                    {{merged->input, target.dtype},
                     axis,
                     listAlong(e, merged->indices, std::ssize(flat), axis)},
                    source, accumulates ? "sum" : "replace");
  sizes =
      applyPermutation(getTensorType(target.value).getSizes(), merged->order);
  return {e.transpose(e.reshape(result, sizes),
                      invertPermutationVector(merged->order)),
          target.dtype};
}

/// A true element of the mask takes the next element of the source.
static Typed maskedScatter(Emitter &e, Typed target, Typed chosen,
                           Typed source) {
  if (chosen.dtype != Dtype::Bool)
    return {e.fail("masked_scatter needs a mask of booleans")};
  Value mask = chosen.value;
  // The mask may have more elements than the target.
  Value both = e.select(mask, target.value, target.value);
  if (!both)
    return {};
  QTensorType type = getTensorType(both);
  Real flags{&e, e.reshape(e.broadcastTo(mask, type.getSizes()),
                           type.getNumElements())};
  Size numSources = getTensorType(source.value).getNumElements();
  Real taken = flags.with(e.scan(Update::Sum, (1 - (flags == 0)).value, 0));
  e.failIf((taken > taken.with(e.number(numSources))).value,
           describeInputs(mask) + " gives a mask that has more true elements "
                                  "than the source of masked_scatter has");
  Value picked = e.gatherClamped(e.reshape(source.value, numSources),
                                 (taken - 1).value, 0);
  return {e.select(mask, e.reshape(picked, type.getSizes()), target.value),
          target.dtype};
}

void aten::addScatterConverters(ConverterTable &table) {
  table.startGroup("Scattering");
  table.add({"aten::scatter", "aten::scatter_reduce"}, scatterAndReduce);
  table.add({"aten::scatter_add"}, scatterAndAdd);
  table.add({"aten::index_copy", "aten::index_reduce"},
            reduceSlices</*Wraps=*/false>);
  table.add({"aten::index_fill"}, reduceSlices</*Wraps=*/true>);
  table.add({"aten::index_add"}, addSlices);
  table.allowAxisOfScalarInGroup();
  table.add(
      {"aten::index_put", "aten::_unsafe_index_put", "aten::_index_put_impl"},
      assignByIndices);
  table.add({"aten::masked_scatter"}, maskedScatter);
}
