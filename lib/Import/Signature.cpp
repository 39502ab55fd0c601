//===- Signature.cpp - The inputs that a model is imported for ------------===//

#include "qtensor/Import/Signature.h"

#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::qtensor;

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
    auto type = QTensorType::getChecked(error, context, ArrayRef(axes),
                                        Type(builder.getF32Type()), Grid());
    if (!type)
      return failure();
    types.push_back(type);
  }
  return types;
}
