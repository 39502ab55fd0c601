//===- Signature.cpp - The inputs that a model is imported for ------------===//

#include "qtensor/Import/Signature.h"

#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

using qtelements::ElementType;
using qtelements::kDtypes;

FailureOr<Signature> Signature::parse(ArrayRef<std::string> inputs,
                                      ArrayRef<std::string> names,
                                      ArrayRef<std::string> dynamic,
                                      Location loc) {
  Signature signature;
  for (StringRef input : inputs) {
    auto parts = llvm::to_vector(llvm::split(input, 'x'));
    std::vector<int64_t> &shape = signature.shapes.emplace_back();
    bool isValid = llvm::none_of(llvm::drop_end(parts), [&](StringRef size) {
      return size.getAsInteger(10, shape.emplace_back());
    });
    std::string_view spelling = parts.back() == "u8" ? "ui8" : parts.back();
    auto row = std::ranges::find(kDtypes, spelling, &ElementType::spelling);
    if (!isValid || row == kDtypes.end())
      return emitError(loc) << "--input must give a shape and the dtype f32 "
                               "(float32), ui8, i8, i16, i32, i64 or i1 "
                               "(bool), as in 1x3x224x224xf32, but is '"
                            << input << "'";
    signature.dtypes.emplace_back(row->dtype);
  }
  for (StringRef list : names) {
    std::vector<std::string> &axisNames = signature.names.emplace_back();
    for (StringRef name : llvm::split(list, ','))
      axisNames.push_back(name.trim().str());
  }
  for (StringRef entry : dynamic) {
    auto [name, bound] = entry.rsplit('=');
    if (bound.getAsInteger(10, signature.dynamic[name.str()]))
      return emitError(loc) << "--dynamic must give a name and a bound, as in "
                               "batch=64, but is '"
                            << entry << "'";
  }
  return signature;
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
      auto symbol = Symbol::getChecked(error, axis.name, bound->second);
      if (!symbol)
        return failure();
      axis.size = Size(symbol);
    }
    StringRef dtype =
        index < dtypes.size() ? StringRef(dtypes[index]) : "float32";
    auto row = std::ranges::find(kDtypes, std::string_view(dtype),
                                 &ElementType::dtype);
    if (row == kDtypes.end())
      return error() << "input " << index << " has dtype " << dtype
                     << ", but must have float32, uint8, int8, int16, int32, "
                        "int64 or bool";
    Type element = getElementType(context, *row);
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
