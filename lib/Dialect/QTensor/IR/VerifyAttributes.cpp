//===- VerifyAttributes.cpp - Check qtensor.* on other ops ----------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Support/States.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// Whether an attribute is valid where it stands, and what it should be.
struct Verdict {
  bool isValid;
  StringRef expected;
};
} // namespace

static LogicalResult reportVerdict(Operation *op, NamedAttribute attr,
                                   StringRef place, Verdict verdict) {
  if (verdict.isValid)
    return success();
  InFlightDiagnostic error = emitError(op->getLoc())
                             << "the attribute '" << attr.getName().getValue();
  if (verdict.expected.empty())
    return error << "' is not one that " << place << " can have";
  return error << "' must be " << verdict.expected;
}

static bool isIntegerIn(Attribute attr, Interval range) {
  auto integer = dyn_cast<IntegerAttr>(attr);
  return integer && integer.getType().isSignlessInteger(64) &&
         range.contains({integer.getInt(), integer.getInt()});
}

static bool isJSON(Attribute attr) {
  auto text = dyn_cast<StringAttr>(attr);
  return text && llvm::expectedToOptional(llvm::json::parse(text.getValue()));
}

static Type getTypeValue(Attribute attr) {
  auto type = dyn_cast<TypeAttr>(attr);
  return type ? type.getValue() : NoneType::get(attr.getContext());
}

static Verdict judgeOnOp(Operation *op, StringRef name, Attribute value) {
  bool isFunction = isa<FunctionOpInterface>(op);
  if (name == kInputTreeAttrName || name == kResultTreeAttrName)
    return {isFunction && isJSON(value), "a string of JSON, on a function"};
  if (name == kLeastSizesAttrName) {
    auto sizes = dyn_cast<DictionaryAttr>(value);
    auto isSize = [](NamedAttribute entry) {
      return isIntegerIn(entry.getValue(), {0, kMaxElements});
    };
    return {isFunction && sizes && llvm::all_of(sizes, isSize),
            "a dictionary of sizes, on a function"};
  }
  if (name == QTensorDialect::kNamesCheckedAttrName)
    return {isFunction && isa<UnitAttr>(value), "a unit, on a function"};
  if (name == kLargestCodeAttrName)
    return {op->getName().getDialectNamespace() == "linalg" &&
                isIntegerIn(value, {0, INT16_MAX}),
            "an i64 from 0 to 32767, on a linalg op"};
  if (name == QTensorDialect::kFormulaAttrName)
    return {isa<StringAttr>(value) && symbolizeFormula(cast<StringAttr>(value)),
            "the name of a quantizer's formula"};
  if (name == QTensorDialect::kCodeTypeAttrName)
    return {isa<TypeAttr>(value), "a type"};
  if (name == QTensorDialect::kFloatReasonAttrName ||
      name == QTensorDialect::kDeclaredOnAttrName)
    return {isa<StringAttr>(value), "a string"};
  if (name == QTensorDialect::kExactAttrName)
    return {isQTensorOp(op) && isa<UnitAttr>(value), "a unit, on a qtensor op"};
  if (name == QTensorDialect::kCastAttrName) {
    Type type = getTypeValue(value);
    return {isa<RoundOp>(op) && (type.isSignlessInteger(32) ||
                                 type.isSignlessInteger(64) || type.isF32()),
            "i32, i64 or f32, on a round"};
  }
  if (name == QTensorDialect::kCarriedRangesAttrName) {
    auto ends = dyn_cast<DenseI64ArrayAttr>(value);
    return {isa<WhileOp>(op) && ends && ends.size() == 2 * op->getNumResults(),
            "an array of two i64 for each result, on a while"};
  }
  return {false, ""};
}

/// A size that is dynamic on either side agrees with any other.
static bool describesAxes(Attribute value, Type type) {
  auto axes = dyn_cast<ArrayAttr>(value);
  auto shaped = dyn_cast<ShapedType>(type);
  return axes && shaped && shaped.hasRank() &&
         llvm::equal(axes, shaped.getShape(), [](Attribute attr, int64_t size) {
           std::optional<Axis> axis = decodeAxis(attr);
           return axis && (!axis->size.isStatic() || axis->size == size ||
                           ShapedType::isDynamic(size));
         });
}

/// Upstream's lowering to LLVM keeps these on the pointers that it makes of an
/// argument, so only a shaped or qtensor `type` is held against them.
static Verdict judgeOnValue(Type type, StringRef name, Attribute value) {
  if (name == kAxesAttrName)
    return {isa<ShapedType, QTensorType>(type) ? describesAxes(value, type)
                                               : isa<ArrayAttr>(value),
            "a list with the size of each axis of a builtin tensor"};
  if (name == kDtypeAttrName) {
    Type dtype = getTypeValue(value);
    return {dtype.isUnsignedInteger(8) || dtype.isSignlessInteger(1),
            "ui8 or i1"};
  }
  return {false, ""};
}

/// Once the argument is a builtin type, any shape will do.
static bool broadcastsOver(Attribute value, Type type) {
  auto elements = dyn_cast<ElementsAttr>(value);
  auto tensor = dyn_cast<QTensorType>(type);
  auto fits = [](int64_t own, Size size) { return own == 1 || size == own; };
  return elements && elements.getElementType().isF64() &&
         succeeded(TypedArray::verifyAttr(
             elements, [] { return InFlightDiagnostic(); })) &&
         (!tensor || llvm::equal(elements.getShapedType().getShape(),
                                 tensor.getSizes(), fits));
}

/// `all` has the attributes of each argument, or of each result.
static Verdict judgeState(Attribute name, ArrayAttr all) {
  auto isSame = [&](Attribute attrs) {
    return cast<DictionaryAttr>(attrs).get(kStateAttrName) == name;
  };
  auto text = dyn_cast<StringAttr>(name);
  return {text && !text.empty() && llvm::count_if(all, isSame) == 1,
          "a name, which one argument and one result may have"};
}

LogicalResult QTensorDialect::verifyOperationAttribute(Operation *op,
                                                       NamedAttribute attr) {
  return reportVerdict(op, attr, "an op",
                       judgeOnOp(op, attr.getName(), attr.getValue()));
}

LogicalResult QTensorDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                       unsigned index,
                                                       NamedAttribute attr) {
  Type type = cast<FunctionOpInterface>(op).getArgumentTypes()[index];
  Attribute value = attr.getValue();
  Verdict verdict = judgeOnValue(type, attr.getName(), value);
  if (attr.getName() == kNameAttrName)
    verdict = {isa<StringAttr>(value), "a string"};
  if (attr.getName() == kScalesAttrName || attr.getName() == kOffsetsAttrName)
    verdict = {broadcastsOver(value, type),
               "elements of f64 that broadcast over the argument"};
  if (attr.getName() == kValueAttrName)
    verdict = {isa<ElementsAttr>(value), "a tensor's elements"};
  if (attr.getName() == kStateAttrName)
    verdict = judgeState(value, cast<FunctionOpInterface>(op).getAllArgAttrs());
  return reportVerdict(op, attr, "an argument", verdict);
}

LogicalResult QTensorDialect::verifyRegionResultAttribute(Operation *op,
                                                          unsigned,
                                                          unsigned index,
                                                          NamedAttribute attr) {
  auto function = cast<FunctionOpInterface>(op);
  Type type = function.getResultTypes()[index];
  Verdict verdict = judgeOnValue(type, attr.getName(), attr.getValue());
  if (attr.getName() == kFailureAttrName)
    verdict = {isa<StringAttr>(attr.getValue()), "a string"};
  if (attr.getName() == kStateAttrName)
    verdict = judgeState(attr.getValue(), function.getAllResultAttrs());
  if (function.getResultAttr(index, kStateAttrName)) {
    if (attr.getName() == kValueAttrName)
      verdict = {isa<ElementsAttr>(attr.getValue()), "a tensor's elements"};
    if (attr.getName() == kFailureAttrName)
      verdict = {false, "on a result that is no state"};
  }
  return reportVerdict(op, attr, "a result", verdict);
}
