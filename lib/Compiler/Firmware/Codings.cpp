//===- Codings.cpp - How inputs and results are held ----------------------===//

#include "qtensor/Compiler/Firmware.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Support/EntryFunction.h"
#include "qtensor/Support/LinalgConventions.h"
#include "qtensor/Support/States.h"

using namespace mlir;
using namespace mlir::qtensor;

static FailureOr<Coding> describeCoding(Value value, DictionaryAttr attrs) {
  auto type = dyn_cast<QTensorType>(value.getType());
  Grid grid = getGrid(value);
  Type dtype = type ? getDtype(type.getElementType(), attrs) : Type();
  if (!dtype || !type.hasCodes() || !grid.eps.getPerTensorStep())
    return emitError(value.getLoc(),
                     "to cross as codes, an input or a result must be a "
                     "qtensor tensor of whole bytes, with one step");
  NamedAttrList all(attrs);
  auto number = [&](double own) {
    return NDArray::scalar(type.getRank(), own);
  };
  auto readArray = [&](StringRef name, double idle) {
    auto given = dyn_cast_if_present<ElementsAttr>(all.get(name));
    return given ? NDArray::fromAttr(given) : number(idle);
  };
  NDArray steps = number(*grid.eps.getPerTensorStep()) *
                  readArray(QTensorDialect::kScalesAttrName, 1);
  Coding coding{{},
                dtype,
                steps,
                number(static_cast<double>(grid.zeroPoint)) -
                    readArray(QTensorDialect::kOffsetsAttrName, 0) / steps,
                grid.getCodeRange().low,
                grid.getCodeRange().high,
                ""};
  coding.zeroPoint = coding.zeroPoint.unbroadcast();
  for (Size size : type.getSizes())
    coding.shape.push_back(size.getUpperBound());
  if (auto name = dyn_cast_if_present<StringAttr>(
          all.get(QTensorDialect::kNameAttrName)))
    coding.label = name.str();
  else if (auto module = value.getLoc()->findInstanceOf<NameLoc>())
    coding.label = module.getName().str();
  return coding;
}

FailureOr<std::vector<EntryCodings>> qtensor::describeCodings(ModuleOp module) {
  std::vector<EntryCodings> entries;
  for (func::FuncOp function : getEntryFunctions(module)) {
    EntryCodings &entry = entries.emplace_back();
    entry.name = function.getName();
    auto add = [](std::vector<Coding> &codings, Value value,
                  DictionaryAttr attrs) {
      if (attrs && attrs.contains(kStateAttrName))
        return true;
      FailureOr<Coding> coding = describeCoding(value, attrs);
      if (succeeded(coding))
        codings.push_back(std::move(*coding));
      return succeeded(coding);
    };
    for (auto [index, argument] : llvm::enumerate(function.getArguments()))
      if (!add(entry.inputs, argument, function.getArgAttrDict(index)))
        return failure();
    for (auto [index, result] :
         llvm::enumerate(function.front().getTerminator()->getOperands()))
      if (!add(entry.outputs, result, function.getResultAttrDict(index)))
        return failure();
  }
  if (entries.empty())
    return failure();
  return entries;
}
