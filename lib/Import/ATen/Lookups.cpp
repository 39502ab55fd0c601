//===- Lookups.cpp - Converters that index by tensors ---------------------===//

#include "Converter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

//===----------------------------------------------------------------------===//
// Checking indices
//===----------------------------------------------------------------------===//

std::string aten::describeInputs(Value tensor) {
  SetVector<Value> reached;
  reached.insert(tensor);
  for (size_t index = 0; index < reached.size(); ++index)
    if (Operation *op = reached[index].getDefiningOp())
      reached.insert_range(op->getOperands());

  auto function = tensor.getParentRegion()->getParentOfType<func::FuncOp>();
  SmallVector<std::string> names;
  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    auto name = function.getArgAttrOfType<StringAttr>(
        index, QTensorDialect::kNameAttrName);
    if (reached.contains(argument))
      names.push_back("input " + std::to_string(index) +
                      (name ? " ('" + name.str() + "')" : ""));
  }
  return names.empty() ? "the model" : llvm::join(names, " or ");
}

/// Whether `indices` count through an axis of `size`, as `arange(size)` does.
static bool areAllPositions(Value indices, Size size) {
  Operation *op = indices.getDefiningOp();
  if (auto iota = dyn_cast_if_present<IotaOp>(op))
    return iota.getStart() == 0 && iota.getType().getNumElements() == size;
  bool keepsValues =
      isa_and_present<ReshapeOp, BroadcastOp, DequantizeOp>(op) ||
      (isa_and_present<AddOp>(op) && isZeros(op->getOperand(1)));
  return keepsValues && areAllPositions(op->getOperand(0), size);
}

static Value getConstantIndices(Emitter &e, Value indices, const NDArray &known,
                                int64_t size, bool wraps) {
  auto limit = static_cast<double>(size);
  auto [least, greatest] = known.getBounds();
  if (least < (wraps ? -limit : 0) || greatest >= limit)
    return e.fail("an index is out of range for an axis of size " +
                  Twine(size));
  Value codes =
      e.indices(known.map([&](double i) { return i < 0 ? i + limit : i; }));
  if (indices.getDefiningOp<ConstantOp>())
    return codes;
  return e.broadcastTo(e.dequantize(codes), getTensorType(indices).getSizes());
}

Value aten::getIndices(Emitter &e, Typed indices, Size size, bool wraps) {
  if (indices.dtype == Dtype::Bool || indices.dtype == Dtype::UInt8 ||
      !getRange(indices.dtype))
    return e.fail("indices must be int32 or int64; a mask would give a size "
                  "that depends on the data");
  if (!indices.value || areAllPositions(indices.value, size))
    return indices.value;
  std::optional<NDArray> known = getUnbroadcastElements(indices.value);
  if (known && size.isStatic())
    return getConstantIndices(e, indices.value, *known, size.getStatic(),
                              wraps);

  // What the ranges prove to be needless is dropped later.
  Real index{&e, indices.value}, end = index.with(e.number(size));
  if (wraps)
    index = (index < 0).select(index + end, index);
  auto module = e.getLoc()->findInstanceOf<NameLoc>();
  e.failIf(
      (index < 0)
          .max(index.with(
              e.compare(Relation::GreaterOrEqual, index.value, end.value)))
          .value,
      llvm::formatv(
          "{0} gives an index that is out of range for an axis of size {1}{2}",
          describeInputs(indices.value), size.str(),
          module ? " (in module " + module.getName().str() + ")" : ""));
  return index.round(Rounding::NearestEven)
      .clamp(0, static_cast<double>(size.getUpperBound() - 1))
      .value;
}

//===----------------------------------------------------------------------===//
// Converters
//===----------------------------------------------------------------------===//

Value aten::emitLookup(Emitter &e, Value input, int64_t axis, Value indices) {
  if (!input || !indices)
    return {};
  SmallVector<Size> sizes = getTensorType(input).getSizes();
  SmallVector<Size> own = getTensorType(indices).getSizes();
  SmallVector<Size> flat(sizes.size(), 1);
  flat[axis] = getProduct(own);
  sizes.insert(sizes.erase(sizes.begin() + axis), own.begin(), own.end());
  if (std::optional<NDArray> known = getConstantElements(indices))
    indices = e.indices(
        NDArray::alongAxis(std::ssize(flat), axis, known->getValues()));
  else
    indices = e.reshape(indices, flat);
  return e.reshape(e.gather(input, indices, axis), sizes);
}

static Value indexAxis(Emitter &e, Value input, int64_t dim, Typed indices,
                       bool wraps) {
  QTensorType type = getTensorType(input);
  std::optional<int64_t> axis = e.wrapAxis(dim, type.getRank());
  return axis ? emitLookup(e, input, *axis,
                           getIndices(e, indices, type.getSize(*axis), wraps))
              : Value();
}

static Value indexSelect(Emitter &e, Source input, int64_t dim, Typed indices) {
  if (getTensorType(indices.value).getRank() == 0)
    indices.value = e.unsqueeze(indices.value, 0);
  return indexAxis(e, input.value, dim, indices, /*wraps=*/false);
}

static Value embedding(Emitter &e, const AnyTensor &table, Typed indices) {
  Source integers;
  Weights floats;
  if (isIntegral(table.dtype) ? !unpack(e, table.argument, integers)
                              : !unpack(e, table.argument, floats))
    return e.fail("cannot look up rows of " + table.argument.describe());
  return indexAxis(e, integers.value ? integers.value : floats.value, 0,
                   indices, /*wraps=*/false);
}

static Value gather(Emitter &e, Source source, int64_t dim, Typed indices) {
  Value input = source.value;
  QTensorType type = getTensorType(input),
              wanted = getTensorType(indices.value);
  std::optional<int64_t> axis = e.wrapAxis(dim, type.getRank());
  if (!axis)
    return {};
  if (type.getRank() == 1 && wanted.getRank() == 0)
    return e.squeeze(indexSelect(e, source, dim, indices), 0);
  if (type.getRank() != wanted.getRank())
    return e.fail("gather needs indices with as many axes as its input");
  // The indices may be shorter than the input along the other axes.
  for (int64_t other : llvm::seq(type.getRank()))
    if (other != *axis && type.getSize(other) != wanted.getSize(other))
      input = e.slice(input, other, 0, wanted.getSize(other));
  return e.gather(input, getIndices(e, indices, type.getSize(*axis)), *axis);
}

/// As in NumPy, the merged axis takes the place of the others if they are
/// neighbours, and comes first otherwise.
std::optional<MergedAxes>
MergedAxes::get(Emitter &e, Value input,
                ArrayRef<std::optional<Typed>> indices) {
  SmallVector<Size> sizes = getTensorType(input).getSizes();
  Ints indexed, order;
  for (int64_t axis : llvm::seq(std::ssize(sizes)))
    (axis < std::ssize(indices) && indices[axis] ? indexed : order)
        .push_back(axis);
  if (indexed.empty() || indices.size() > sizes.size()) {
    e.fail("this needs from one index tensor to one for each axis");
    return std::nullopt;
  }

  Value flat;
  Size length;
  for (int64_t axis : indexed) {
    Value own = getIndices(e, *indices[axis], sizes[axis], /*wraps=*/true);
    if (own && indexed.size() > 1 && getTensorType(own).hasCodes())
      own = e.dequantize(own);
    if (flat && own) {
      Value size = e.number(sizes[axis]);
      // A size is never negative, though its formula may be for other inputs.
      if (!sizes[axis].isStatic())
        size = e.clamp(size, 0, std::nullopt);
      own = e.add(e.mul(flat, size), own);
    }
    flat = own;
    if (!flat)
      return std::nullopt;
    length = length * sizes[axis];
  }
  int64_t place = indexed.back() - indexed.front() < std::ssize(indexed)
                      ? indexed.front()
                      : 0;
  SmallVector<Size> merged =
      llvm::map_to_vector(order, [&](int64_t axis) { return sizes[axis]; });
  merged.insert(merged.begin() + place, length);
  order.insert(order.begin() + place, indexed.begin(), indexed.end());
  return MergedAxes{e.reshape(e.transpose(input, order), merged), place, flat,
                    order};
}

static Value indexByTensors(Emitter &e, Source input,
                            const SmallVector<std::optional<Typed>> &indices) {
  std::optional<MergedAxes> merged = MergedAxes::get(e, input.value, indices);
  return merged ? emitLookup(e, merged->input, merged->axis, merged->indices)
                : Value();
}

void aten::addLookupConverters(ConverterTable &table) {
  constexpr ResultKind kSelected = ResultKind::Selected;
  table.startGroup("Indexing by tensors");
  table.add({"aten::gather"}, gather, kSelected);
  table.add({"aten::index_select"}, indexSelect, kSelected);
  table.add({"aten::index", "aten::_unsafe_index"}, indexByTensors, kSelected);
  table.add({"aten::embedding"}, embedding, kSelected);
  table.allowAxisOfScalar({"aten::gather", "aten::index_select"});
}
