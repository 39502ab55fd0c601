//===- Interpret.cpp - Print what the interpreter computes ----------------===//

#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"
#include "qtensor/Interpreter/Interpreter.h"

#include "qtensor/Dialect/QTensor/IR/SymbolSources.h"

#include <charconv>

namespace mlir::qtensor {
#define GEN_PASS_DEF_INTERPRETPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// Returns what an element of `type` stores beside the interpreter's number.
static double getStoredOffset(QTensorType type) {
  return type.hasCodes() ? static_cast<double>(type.getGrid().zeroPoint) : 0;
}

static FailureOr<NDArray> readArgument(func::FuncOp function,
                                       BlockArgument argument) {
  auto emitArgumentError = [&] {
    return emitError(argument.getLoc())
           << "argument " << argument.getArgNumber() << ' ';
  };
  auto type = dyn_cast<QTensorType>(argument.getType());
  auto value = function.getArgAttrOfType<ElementsAttr>(
      argument.getArgNumber(), QTensorDialect::kValueAttrName);
  if (!type || !value || value.getElementType() != type.getElementType())
    return emitArgumentError()
           << "must be a qtensor tensor, with a '"
           << QTensorDialect::kValueAttrName << "' of its element type";
  if (failed(TypedArray::verifyAttr(value, emitArgumentError)))
    return failure();
  return NDArray::fromAttr(value).map(
      [&](double stored) { return stored - getStoredOffset(type); });
}

/// Floats get the fewest digits that give their bits back.
static void printElement(raw_ostream &os, double value, QTensorType type) {
  if (type.hasCodes()) {
    os << static_cast<int64_t>(value + getStoredOffset(type));
    return;
  }
  if (std::isnan(value)) {
    os << "nan";
    return;
  }
  std::array<char, 32> text{};
  char *end =
      type.getElementType().isF64()
          ? std::to_chars(text.begin(), text.end(), value).ptr
          : std::to_chars(text.begin(), text.end(), static_cast<float>(value))
                .ptr;
  os << StringRef(text.data(), end - text.data());
}

static void printNested(raw_ostream &os, ArrayRef<int64_t> shape,
                        ArrayRef<double> values, QTensorType type) {
  if (shape.empty())
    return printElement(os, values.front(), type);
  int64_t stride = ShapedType::getNumElements(shape.drop_front());
  os << '[';
  llvm::interleaveComma(llvm::seq(shape.front()), os, [&](int64_t index) {
    printNested(os, shape.drop_front(), values.slice(index * stride, stride),
                type);
  });
  os << ']';
}

static LogicalResult printResults(func::FuncOp function) {
  SmallVector<NDArray> inputs;
  for (BlockArgument argument : function.getArguments()) {
    FailureOr<NDArray> input = readArgument(function, argument);
    if (failed(input))
      return failure();
    inputs.push_back(std::move(*input));
  }
  if (failed(verifySymbols(function)))
    return failure();
  llvm::Expected<SmallVector<NDArray>> results = interpret(function, inputs);
  if (!results)
    return emitError(function.getLoc(), llvm::toString(results.takeError()));
  llvm::outs() << '@' << function.getName() << '\n';
  for (auto [result, type] :
       llvm::zip_equal(*results, function.getResultTypes())) {
    printNested(llvm::outs().indent(2), result.getShape(), result.getValues(),
                cast<QTensorType>(type));
    llvm::outs() << '\n';
  }
  return success();
}

namespace {
struct Interpret final : qtensor::impl::InterpretPassBase<Interpret> {
  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions =
        getFunctions(getOperation(), Precondition::Positional);
    if (failed(functions))
      return signalPassFailure();
    for (func::FuncOp function : *functions)
      if (!function.isExternal() && failed(printResults(function)))
        signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
