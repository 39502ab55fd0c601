//===- Shapes.cpp - Converters of views, joins and size arithmetic --------===//

#include "Converter.h"
#include "qtensor/Import/Builder/SizeEquations.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

static int64_t getRank(Value value) { return getTensorType(value).getRank(); }

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

static Value reshape(Emitter &e, Value input, SmallVector<Size> sizes) {
  if (auto *open = llvm::find(sizes, Size(-1)); open != sizes.end()) {
    *open = 1;
    QTensorType type = getTensorType(input);
    std::optional<Size> rest = type.getNumElements().divide(getProduct(sizes));
    if (!rest) {
      e.emitError() << "cannot split shape " << type.getAxes()
                    << " into rows of " << getProduct(sizes) << " elements";
      return {};
    }
    *open = *rest;
  }
  // An axis may be split into windows, which fit only some of its sizes.
  if (Size count = getTensorType(input).getNumElements();
      SizeEquations::canHold(count, getProduct(sizes)))
    input = e.matchSize(e.reshape(input, count), 0, getProduct(sizes));
  return e.reshape(input, sizes);
}

static Value flatten(Emitter &e, Value input, int64_t startDim,
                     int64_t endDim) {
  if (getRank(input) == 0)
    return e.unsqueeze(input, 0);
  std::optional<int64_t> first = e.wrapAxis(startDim, getRank(input));
  std::optional<int64_t> last = e.wrapAxis(endDim, getRank(input));
  if (!first || !last)
    return {};
  if (*first > *last)
    return e.fail("flatten needs start_dim to come before end_dim");
  SmallVector<Size> sizes = getTensorType(input).getSizes();
  sizes[*first] = getProduct(ArrayRef(sizes).slice(*first, *last - *first + 1));
  sizes.erase(sizes.begin() + *first + 1, sizes.begin() + *last + 1);
  return e.reshape(input, sizes);
}

static Value unflatten(Emitter &e, Value input, int64_t dim,
                       const SmallVector<Size> &parts) {
  std::optional<int64_t> axis = e.wrapAxis(dim, getRank(input));
  if (!axis)
    return {};
  SmallVector<Size> sizes = getTensorType(input).getSizes();
  sizes.insert(sizes.erase(sizes.begin() + *axis), parts.begin(), parts.end());
  return reshape(e, input, sizes);
}

static Value squeeze(Emitter &e, Value input, const std::optional<Ints> &dims) {
  Ints axes;
  for (int64_t dim :
       dims.value_or(llvm::to_vector(llvm::seq(getRank(input))))) {
    std::optional<int64_t> axis = e.wrapAxis(dim, getRank(input));
    if (!axis)
      return {};
    Size size = getTensorType(input).getSize(*axis);
    if (!size.isStatic() && size.getFactor() == 1) {
      e.emitError() << "squeeze would drop the run-time size " << size
                    << " only when it is 1; name the axes to squeeze";
      return {};
    }
    if (size == 1)
      axes.push_back(*axis);
  }
  return e.squeeze(input, axes);
}

static Value unsqueeze(Emitter &e, Value input, int64_t dim) {
  std::optional<int64_t> axis = e.wrapAxis(dim, getRank(input) + 1);
  return axis ? e.unsqueeze(input, *axis) : Value();
}

static Value sameValues(Emitter &, Value input) { return input; }

/// The importer passes a quantized dtype on, along with its quantizer.
static Typed keepDtype(Typed input) {
  return {input.value, isQuantized(input.dtype) ? Dtype::Float32 : input.dtype};
}

static Typed withChannelsLast(Emitter &, Typed input, ChannelsLast) {
  return keepDtype(input);
}

static Value viewAsDtype(Emitter &e, Value, Dtype) {
  return e.fail("the bits of a tensor cannot be viewed as another dtype");
}

static Argument sameTensor(Emitter &, const Argument &input) { return input; }

static Value reshapeLike(Emitter &e, Value input, Value other) {
  return e.reshape(input, getTensorType(other).getSizes());
}

static Value expand(Emitter &e, Source source, SmallVector<Size> sizes) {
  Value input = source.value;
  SmallVector<Size> own = getTensorType(input).getSizes();
  for (auto [size, kept] : llvm::zip(llvm::reverse(sizes), llvm::reverse(own)))
    size = size == -1 ? kept : size;
  return e.broadcastTo(input, sizes);
}

static Value expandLike(Emitter &e, Value input, Value other) {
  return e.broadcastTo(input, getTensorType(other).getSizes());
}

//===----------------------------------------------------------------------===//
// Permutations
//===----------------------------------------------------------------------===//

static Value permute(Emitter &e, Value input, Ints dims) {
  for (int64_t &dim : dims)
    dim += dim < 0 ? getRank(input) : 0;
  return e.transpose(input, dims);
}

static Value transpose(Emitter &e, Value input, int64_t firstDim,
                       int64_t secondDim) {
  std::optional<int64_t> first = e.wrapAxis(firstDim, getRank(input));
  std::optional<int64_t> second = e.wrapAxis(secondDim, getRank(input));
  if (!first || !second)
    return {};
  Ints permutation = llvm::to_vector(llvm::seq(getRank(input)));
  std::swap(permutation[*first], permutation[*second]);
  return e.transpose(input, permutation);
}

static Value moveAxes(Emitter &e, Value input, const Ints &sources,
                      const Ints &destinations) {
  int64_t rank = getRank(input);
  Ints permutation(rank, -1), rest = llvm::to_vector(llvm::seq(rank));
  for (auto [source, destination] : llvm::zip(sources, destinations)) {
    std::optional<int64_t> from = e.wrapAxis(source, rank);
    std::optional<int64_t> to = e.wrapAxis(destination, rank);
    if (!from || !to)
      return {};
    permutation[*to] = *from;
    llvm::erase(rest, *from);
  }
  for (int64_t axis : rest)
    if (auto *open = llvm::find(permutation, -1); open != permutation.end())
      *open = axis;
  return e.transpose(input, permutation);
}

static Value transposeMatrices(Emitter &e, Value input) {
  return transpose(e, input, -2, -1);
}

static Value reverseAxes(Emitter &e, Value input) {
  return e.transpose(input,
                     llvm::to_vector(llvm::reverse(llvm::seq(getRank(input)))));
}

//===----------------------------------------------------------------------===//
// Cuts and joins
//===----------------------------------------------------------------------===//

static std::optional<StaticAxis> getAxisToCut(Emitter &e, Value input,
                                              int64_t dim) {
  return e.getStaticAxis(input, dim, "cut along");
}

/// Along a run-time size, a position is taken to lie within the axis, and the
/// function then refuses sizes that are too small for that.
static Size resolvePosition(Size position, Size size) {
  if (!position.isStatic())
    return position;
  int64_t bound = size.getUpperBound(), own = position.getStatic();
  if (own <= -bound || own >= bound)
    return own < 0 ? 0 : size;
  return own < 0 ? size + own : own;
}

Value aten::emitSlice(Emitter &e, Value input, int64_t dim,
                      std::optional<Size> start, std::optional<Size> end,
                      int64_t step) {
  std::optional<int64_t> axis = e.wrapAxis(dim, getRank(input));
  if (!axis)
    return {};
  Size size = getTensorType(input).getSize(*axis);
  Size first = resolvePosition(start.value_or(0), size),
       last = resolvePosition(end.value_or(size), size);
  if (first == 0 && last == size && step == 1)
    return input;
  std::optional<Size> span = last.minus(first);
  if (!span)
    return e.fail("a slice must not shrink as a run-time size grows");
  if (span->getUpperBound() < 1 || step < 1)
    return e.fail("a slice must not be empty, and needs a positive step");
  step = std::min(step, span->getUpperBound());
  if (step == 1 || (size.isStatic() && span->isStatic()))
    return e.slice(input, *axis, first, span->ceilDiv(step), step);
  // The room that two steps need is easier to prove than that of one.
  return e.slice(e.slice(input, *axis, first, *span), *axis, 0,
                 span->ceilDiv(step), step);
}

static Value slice(Emitter &e, Source input, int64_t dim,
                   std::optional<Size> start, std::optional<Size> end,
                   int64_t step) {
  return emitSlice(e, input.value, dim, start, end, step);
}

static Value narrow(Emitter &e, Value input, int64_t dim, Size start,
                    Size count) {
  std::optional<int64_t> axis = e.wrapAxis(dim, getRank(input));
  if (!axis)
    return {};
  if (start.isStatic() && start.getStatic() < 0)
    start = start + getTensorType(input).getSize(*axis);
  return e.slice(input, *axis, start, count);
}

Value aten::emitSelect(Emitter &e, Value input, int64_t dim, Size index) {
  return e.squeeze(narrow(e, input, dim, index, 1),
                   dim < 0 ? dim + getRank(input) : dim);
}

static SmallVector<Value> splitWithSizes(Emitter &e, Value input,
                                         const SmallVector<Size> &counts,
                                         int64_t dim) {
  SmallVector<Value> parts;
  Size start = 0;
  for (Size count : counts) {
    if (!parts.emplace_back(narrow(e, input, dim, start, count)))
      break;
    start = start + count;
  }
  return parts;
}

static SmallVector<Value> split(Emitter &e, Value input, int64_t count,
                                int64_t dim) {
  std::optional<StaticAxis> axis = getAxisToCut(e, input, dim);
  if (!axis)
    return {};
  if (count < 1)
    return {e.fail("a split needs a positive size")};
  SmallVector<Size> counts(axis->size / count, count);
  if (axis->size % count != 0)
    counts.push_back(axis->size % count);
  return splitWithSizes(e, input, counts, dim);
}

static SmallVector<Value> chunk(Emitter &e, Value input, int64_t numChunks,
                                int64_t dim) {
  std::optional<StaticAxis> axis = getAxisToCut(e, input, dim);
  if (!axis)
    return {};
  if (numChunks < 1)
    return {e.fail("chunk needs a positive number of chunks")};
  return split(e, input, llvm::divideCeilSigned(axis->size, numChunks), dim);
}

static SmallVector<Value> unbind(Emitter &e, Value input, int64_t dim) {
  SmallVector<Value> parts = split(e, input, 1, dim);
  for (Value &part : parts)
    part = e.squeeze(part, dim < 0 ? dim + getRank(input) : dim);
  return parts;
}

Value aten::emitCat(Emitter &e, const SmallVector<Value> &inputs, int64_t dim) {
  if (inputs.empty())
    return e.fail("cat needs at least one tensor");
  std::optional<int64_t> axis = e.wrapAxis(dim, getRank(inputs.front()));
  if (!axis)
    return {};
  SmallVector<Value> parts = inputs;
  e.matchSizes(parts, axis);
  return e.concat(parts, *axis);
}

/// PyTorch skips a constant with no elements, whatever its shape.
static Value cat(Emitter &e, const SmallVector<AnyTensor> &tensors,
                 int64_t dim) {
  SmallVector<Value> inputs;
  for (const AnyTensor &tensor : tensors)
    if (!llvm::is_contained(tensor.shape, 0) &&
        !unpack(e, tensor.argument, inputs.emplace_back()))
      return e.decline("cannot join " + tensor.argument.describe());
  return emitCat(e, inputs, dim);
}

static Value stack(Emitter &e, SmallVector<Value> inputs, int64_t dim) {
  for (Value &input : inputs) {
    input = unsqueeze(e, input, dim);
    if (!input)
      return {};
  }
  return emitCat(e, inputs, dim);
}

static Typed stackView(Emitter &e, const SmallVector<Typed> &inputs,
                       int64_t dim) {
  Value result =
      stack(e, llvm::map_to_vector(inputs, std::mem_fn(&Typed::value)), dim);
  return result ? keepDtype({result, inputs.front().dtype}) : Typed();
}

void aten::addShapeConverters(ConverterTable &table) {
  constexpr ResultKind kView = ResultKind::View;
  table.startGroup("Views and joins");
  table.add({"aten::view"}, viewAsDtype);
  table.add({"aten::view", "aten::_unsafe_view"}, reshape, kView);
  table.add({"aten::view_as"}, reshapeLike, kView);
  table.add({"aten::reshape"}, reshape, ResultKind::Reshaped);
  table.add({"aten::reshape_as"}, reshapeLike, ResultKind::Reshaped);
  table.add({"aten::flatten"}, flatten, ResultKind::Reshaped);
  table.add({"aten::expand", "aten::broadcast_to"}, expand, kView);
  table.add({"aten::expand_as"}, expandLike, kView);
  table.add({"aten::unflatten"}, unflatten, kView);
  table.add({"aten::squeeze"}, squeeze, kView);
  table.add({"aten::unsqueeze"}, unsqueeze, kView);
  table.add({"aten::contiguous", "aten::clone"}, withChannelsLast,
            ResultKind::Reordered);
  table.add({"aten::contiguous"}, sameValues, ResultKind::Contiguous);
  table.add({"aten::clone", "aten::lift_fresh_copy"}, sameValues,
            ResultKind::Selected);
  table.add({"aten::alias", "aten::detach", "aten::resolve_conj",
             "aten::resolve_neg", "prim::data"},
            sameValues, kView);
  table.add({"aten::cpu"}, sameTensor);

  table.add({"aten::permute"}, permute, kView);
  table.add({"aten::transpose", "aten::swapaxes"}, transpose, kView);
  table.add({"aten::movedim", "aten::moveaxis"}, moveAxes, kView);
  table.add({"aten::mT"}, transposeMatrices, kView);
  table.add({"aten::t", "aten::numpy_T"}, reverseAxes, kView);

  table.add({"aten::slice"}, slice, kView);
  table.add({"aten::narrow"}, narrow, kView);
  table.add({"aten::select"}, emitSelect, kView);
  table.add({"aten::unbind"}, unbind, kView);
  table.add({"aten::split"}, split, kView);
  table.add({"aten::split", "aten::split_with_sizes"}, splitWithSizes, kView);
  table.add({"aten::chunk"}, chunk, kView);
  table.add({"aten::cat", "aten::concat", "aten::concatenate"}, cat,
            ResultKind::Rounded);
  table.add({"aten::stack"}, stack, ResultKind::Rounded);
  table.add({"qtensor::stack_view"}, stackView, ResultKind::Reordered);
  table.allowAxisOfScalar(
      {"aten::squeeze", "aten::transpose", "aten::swapaxes"});
}
