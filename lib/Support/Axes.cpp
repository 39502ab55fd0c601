//===- Axes.cpp - Lists of named axes -------------------------------------===//

#include "qtensor/Support/Size.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::qtensor;

SmallVector<Axis> qtensor::getUnnamedAxes(ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(shape, [](int64_t size) { return Axis{size}; });
}

SmallVector<Axis> qtensor::getUnnamedAxes(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [](Size size) { return Axis{size}; });
}

std::optional<int64_t> qtensor::findAxis(ArrayRef<Axis> axes, StringAttr name) {
  const Axis *found = std::ranges::find(axes, name, &Axis::name);
  return name && found != axes.end() ? std::optional(found - axes.begin())
                                     : std::nullopt;
}

void qtensor::offerName(MutableArrayRef<Axis> axes, size_t index,
                        StringAttr name) {
  if (!axes[index].name && !findAxis(axes, name))
    axes[index].name = name;
}

LogicalResult qtensor::verifyAxes(function_ref<InFlightDiagnostic()> emitError,
                                  ArrayRef<Axis> axes) {
  if (std::ssize(axes) > kMaxRank)
    return emitError() << "a tensor may have at most " << kMaxRank
                       << " axes, but this one has " << axes.size();
  Size numElements;
  llvm::SmallDenseSet<StringAttr> names;
  for (Axis axis : axes) {
    if (axis.size.getFactor() < 1 || axis.size.getUpperBound() < 1)
      return emitError() << "every size must be positive, but the shape is "
                         << axes;
    // Formulas are worked out as trees, which some models double at each step.
    constexpr size_t kMaxFormulaLength = 2000;
    if (llvm::any_of(axis.size.getSymbols(), [](Symbol symbol) {
          return symbol.isDerived() &&
                 symbol.getName().size() > kMaxFormulaLength;
        }))
      return emitError() << "the formula of a dynamic size may have at most "
                         << kMaxFormulaLength << " characters";
    if (axis.name && !names.insert(axis.name).second)
      return emitError() << "two axes are named " << axis.name;
    numElements = numElements * axis.size;
  }
  if (numElements.getUpperBound() > kMaxElements)
    return emitError() << "a tensor may have at most " << kMaxElements
                       << " elements, but the shape is " << axes;
  return success();
}

//===----------------------------------------------------------------------===//
// Builtin attributes
//===----------------------------------------------------------------------===//

static Attribute encodeAxis(MLIRContext *context, Axis axis) {
  Builder builder(context);
  NamedAttrList fields;
  if (axis.name)
    fields.append("name", axis.name);
  fields.append("size", builder.getI64IntegerAttr(axis.size.getFactor()));
  SmallVector<Attribute> symbols;
  for (Symbol symbol : axis.size.getSymbols())
    symbols.push_back(builder.getArrayAttr(
        {symbol.getName(), builder.getI64IntegerAttr(symbol.getBound())}));
  if (!symbols.empty())
    fields.append("times", builder.getArrayAttr(symbols));
  return fields.getDictionary(context);
}

ArrayAttr qtensor::encodeAxes(MLIRContext *context, ArrayRef<Axis> axes) {
  return ArrayAttr::get(context, llvm::map_to_vector(axes, [&](Axis axis) {
                          return encodeAxis(context, axis);
                        }));
}

static Symbol decodeSymbol(Attribute attr) {
  auto pair = dyn_cast<ArrayAttr>(attr);
  if (!pair || pair.size() != 2)
    return {};
  auto name = dyn_cast<StringAttr>(pair[0]);
  auto bound = dyn_cast<IntegerAttr>(pair[1]);
  if (!name || !bound || !bound.getType().isSignlessInteger(64))
    return {};
  return Symbol::getChecked(
      [&] { return emitError(UnknownLoc::get(attr.getContext())); }, name,
      bound.getInt());
}

std::optional<Axis> qtensor::decodeAxis(Attribute attr) {
  auto fields = dyn_cast<DictionaryAttr>(attr);
  auto factor = fields ? fields.getAs<IntegerAttr>("size") : nullptr;
  if (!factor || !factor.getType().isSignlessInteger(64))
    return std::nullopt;
  Axis axis{factor.getInt(), fields.getAs<StringAttr>("name")};
  if (auto symbols = fields.getAs<ArrayAttr>("times")) {
    for (Attribute encoded : symbols) {
      Symbol symbol = decodeSymbol(encoded);
      if (!symbol)
        return std::nullopt;
      axis.size = axis.size * Size(symbol);
    }
  }
  return axis;
}
