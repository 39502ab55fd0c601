//===- Signature.cpp - The inputs that a model is imported for ------------===//

#include "qtensor/Import/Signature.h"

#include "qtensor/Dialect/QTensor/IR/Dtype.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::qtensor;

static Type getInputElementType(Builder &builder, StringRef dtype) {
  for (Type type : std::initializer_list<Type>{
           builder.getF32Type(), builder.getIntegerType(8, /*isSigned=*/false),
           builder.getI8Type(), builder.getI16Type(), builder.getI32Type(),
           builder.getI64Type(), builder.getI1Type()})
    if (getDtypeName(type) == dtype)
      return type;
  return {};
}

FailureOr<SmallVector<Type>> Signature::getTypes(Location loc) const {
  auto error = [&] { return emitError(loc); };
  MLIRContext *context = loc.getContext();
  context->loadDialect<QTensorDialect>();
  Builder builder(context);
  if (!names.empty() && names.size() != shapes.size())
    return error() << "there are axis names for " << names.size()
                   << " inputs, but there are " << shapes.size() << " inputs";
  for (const auto &[name, bound] : dynamic)
    if (name.empty() || llvm::none_of(names, [&](const auto &axisNames) {
          return llvm::is_contained(axisNames, name);
        }))
      return error() << "'" << name
                     << "' is dynamic, but no input has an axis of that name";

  SmallVector<Type> types;
  for (auto [index, shape] : llvm::enumerate(shapes)) {
    SmallVector<Axis> axes = getUnnamedAxes(shape);
    if (!names.empty() && names[index].size() != shape.size())
      return error() << "input " << index << " has " << shape.size()
                     << " axes, but " << names[index].size() << " names";
    for (auto [position, axis] : llvm::enumerate(axes)) {
      if (names.empty() || names[index][position].empty())
        continue;
      axis.name = builder.getStringAttr(names[index][position]);
      auto bound = dynamic.find(axis.name.str());
      if (bound == dynamic.end())
        continue;
      auto symbol =
          SymbolAttr::getChecked(error, context, axis.name, bound->second);
      if (!symbol)
        return failure();
      axis.size = Size(symbol);
    }
    StringRef dtype =
        index < dtypes.size() ? StringRef(dtypes[index]) : "float32";
    Type element = getInputElementType(builder, dtype);
    if (!element)
      return error() << "input " << index << " has dtype " << dtype
                     << ", but must have float32, uint8, int8, int16, int32, "
                        "int64 or bool";
    Grid grid;
    auto one = EpsAttr::getPerTensor(context, 1);
    if (element.isInteger(1)) {
      element = builder.getIntegerType(8, /*isSigned=*/false);
      grid = Grid::get(one, {0, 1});
    } else if (auto integer = dyn_cast<IntegerType>(element)) {
      grid = Grid::get(one, Interval::of(integer).clampTo(
                                {-Interval::kLimit, Interval::kLimit}));
    }
    auto type =
        QTensorType::getChecked(error, context, ArrayRef(axes), element, grid);
    if (!type)
      return failure();
    types.push_back(type);
  }
  return types;
}
