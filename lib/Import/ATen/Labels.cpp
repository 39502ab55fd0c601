//===- Labels.cpp - Converters of the markers of names and dims -----------===//
//
// The Python package emits these ops while a model is captured.
//
//===----------------------------------------------------------------------===//

#include "Converter.h"
#include "qtensor/Import/Importer.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

bool aten::isLabelledView(StringRef name) {
  return llvm::is_contained(
      {"qtensor::align", "qtensor::regroup", "qtensor::bind"},
      std::string_view(name));
}

//===----------------------------------------------------------------------===//
// Names
//===----------------------------------------------------------------------===//

/// Splits a list that is joined with commas. No text is no names.
static SmallVector<StringRef> splitNames(StringRef text) {
  SmallVector<StringRef> names;
  if (!text.empty())
    text.split(names, ',');
  return names;
}

static ArrayAttr getNames(Emitter &e, StringRef text) {
  return Builder(e.getContext()).getStrArrayAttr(splitNames(text));
}

static Value nameAxes(Emitter &e, Weights input, StringRef text) {
  QTensorType type = getTensorType(input.value);
  SmallVector<Axis> axes = getUnnamedAxes(type.getSizes());
  SmallVector<StringRef> names = splitNames(text);
  if (!names.empty() && names.size() != axes.size()) {
    e.emitError() << "the names '" << text << "' do not suit the shape "
                  << type.getAxes();
    return {};
  }
  for (auto [axis, name] : llvm::zip(axes, names))
    axis.name = name.empty() ? nullptr : StringAttr::get(e.getContext(), name);
  // An axis that has no name yet may still be given one by inference.
  if (type.getAxes() == ArrayRef(axes) &&
      llvm::all_of(axes, std::mem_fn(&Axis::name)))
    return input.value;
  return e.createWithAxes<NameOp>(axes, input.value);
}

static Value alignAxes(Emitter &e, Weights input, StringRef names,
                       StringRef target) {
  Value named = nameAxes(e, input, names);
  return named ? e.create<AlignOp>(named, getNames(e, target)) : Value();
}

static Value regroup(Emitter &e, Weights input, StringRef names,
                     StringRef fromText, StringRef intoText,
                     SmallVector<Size> sizes) {
  Value named = nameAxes(e, input, names);
  ArrayAttr from = getNames(e, fromText), into = getNames(e, intoText);
  if (!named)
    return {};
  if (into.size() != sizes.size())
    return e.fail("a split needs a size for each new name");
  SmallVector<Axis> axes(getTensorType(named).getAxes());
  auto isMerged = [&](Axis axis) {
    return llvm::is_contained(from, axis.name);
  };
  Size merged;
  for (Axis axis : llvm::make_filter_range(axes, isMerged))
    merged = merged * axis.size;
  // The op reports sizes that do not multiply to that of the whole.
  if (auto *open = llvm::find(sizes, Size(-1)); open != sizes.end()) {
    *open = 1;
    *open = merged.divide(getProduct(sizes)).value_or(1);
  }
  auto position = llvm::find_if(axes, isMerged) - axes.begin();
  llvm::erase_if(axes, isMerged);
  llvm::append_range(axes, getUnnamedAxes(sizes));
  std::rotate(axes.begin() + position, axes.end() - sizes.size(), axes.end());
  return e.createFromHint<RegroupOp>(axes, named, from, into);
}

static Typed dot(Emitter &e, const Argument &lhs, StringRef lhsNames,
                 const Argument &rhs, StringRef rhsNames, StringRef over) {
  Weights left, right;
  if (!unpack(e, lhs, left) || !unpack(e, rhs, right))
    return {e.fail("a dot needs two tensors")};
  Value first = nameAxes(e, left, lhsNames),
        second = nameAxes(e, right, rhsNames);
  if (!first || !second)
    return {};
  Dtype dtype = promote({lhs, rhs});
  return {
      wrapAround(e, e.create<DotOp>(first, second, getNames(e, over)), dtype),
      dtype};
}

//===----------------------------------------------------------------------===//
// Dims
//===----------------------------------------------------------------------===//

static SmallVector<Value> getValues(ArrayRef<Dim> dims) {
  return llvm::map_to_vector(dims, std::mem_fn(&Dim::value));
}

static Argument newDim(Emitter &e, StringRef name, Ignored /*id*/, Size size) {
  Value dim = e.dim(name, size);
  return dim ? Argument(Dim{dim}) : Poison();
}

static Value bindAxes(Emitter &e, Weights input, const SmallVector<Dim> &dims,
                      const Ints &groups) {
  return e.bind(input.value, getValues(dims), groups);
}

static Value orderDims(Emitter &e, Value input, const SmallVector<Dim> &dims,
                       const Ints &groups) {
  return e.order(input, getValues(dims), groups);
}

static Typed indexOfDim(Emitter &e, Dim dim) {
  return {e.createWithAxes<IndexOp>({}, dim.value), Dtype::Int64};
}

void aten::addLabelConverters(ConverterTable &table) {
  table.startGroup("Names and dims");
  table.add({"qtensor::set_names"}, nameAxes, ResultKind::View);
  table.add({"qtensor::align"}, alignAxes, ResultKind::View);
  table.add({"qtensor::regroup"}, regroup, ResultKind::Reshaped);
  table.add({"qtensor::dot"}, dot, ResultKind::Contracted);
  table.add({"qtensor::dim"}, newDim);
  table.add({"qtensor::bind"}, bindAxes, ResultKind::View);
  table.add({"qtensor::order"}, orderDims, ResultKind::Reshaped);
  table.add({"qtensor::index"}, indexOfDim);
}
