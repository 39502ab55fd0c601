//===- QTensorToLinalg.cpp - Lower the qtensor dialect to linalg ----------===//

#include "LinalgBuilder.h"
#include "qtensor/Conversion/Passes.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_CONVERTQTENSORTOLINALGPASS
#include "qtensor/Conversion/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static LogicalResult verifyIntegerized(func::FuncOp function) {
  if (failed(verifyStraightLine(function)))
    return failure();
  for (Operation &op : function.front())
    if (isa<QuantizeOp, DequantizeOp>(op) &&
        !getTensorType(op.getResult(0)).hasCodes())
      return op.emitOpError("gives floats; run qtensor-integerize first");
  return success();
}

/// Keeps, in attributes, what the builtin types of the signature cannot say.
static void recordAxes(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  auto encode = [&](Type type) {
    SmallVector<Attribute> axes;
    for (Axis axis : cast<QTensorType>(type).getAxes())
      axes.push_back(encodeAxis(context, axis));
    return ArrayAttr::get(context, axes);
  };
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    function.setArgAttr(index, QTensorDialect::kAxesAttrName, encode(type));
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    function.setResultAttr(index, QTensorDialect::kAxesAttrName, encode(type));
}

namespace {
struct ConvertQTensorToLinalg final
    : qtensor::impl::ConvertQTensorToLinalgPassBase<ConvertQTensorToLinalg> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!hasQTensors(function))
      return;
    if (failed(verifyIntegerized(function)))
      return signalPassFailure();
    recordAxes(function);

    TypeConverter converter;
    converter.addConversion([](Type type) { return type; });
    converter.addConversion(toBuiltinType);

    ConversionTarget target(getContext());
    target.addLegalDialect<arith::ArithDialect, linalg::LinalgDialect,
                           math::MathDialect, tensor::TensorDialect>();
    target.addDynamicallyLegalOp<func::FuncOp>([&](func::FuncOp op) {
      return converter.isSignatureLegal(op.getFunctionType());
    });
    target.addDynamicallyLegalOp<func::ReturnOp>(
        [&](func::ReturnOp op) { return converter.isLegal(op); });

    RewritePatternSet patterns(&getContext());
    populateElementwisePatterns(converter, patterns);
    populateReductionPatterns(converter, patterns);
    populateMovementPatterns(converter, patterns);
    populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(patterns,
                                                                   converter);
    populateReturnOpTypeConversionPattern(patterns, converter);
    if (failed(applyFullConversion(function, target, std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
