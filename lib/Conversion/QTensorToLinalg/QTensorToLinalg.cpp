//===- QTensorToLinalg.cpp - Lower the qtensor dialect to linalg ----------===//

#include "LinalgBuilder.h"
#include "qtensor/Conversion/Passes.h"
#include "qtensor/Dialect/QTensor/IR/LeastSizes.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_CONVERTQTENSORTOLINALGPASS
#include "qtensor/Conversion/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static LogicalResult verifyIntegerized(func::FuncOp function) {
  if (failed(verifyLabelsLowered(function)))
    return failure();
  WalkResult walked = function.walk([](Operation *op) -> WalkResult {
    if (isa<QuantizeOp, DequantizeOp>(op) &&
        !getTensorType(op->getResult(0)).hasCodes())
      return op->emitOpError("gives floats; run qtensor-integerize first");
    if (isa<FailIfOp>(op) && !isa<func::FuncOp>(op->getParentOp()))
      return op->emitOpError("cannot be lowered inside a loop");
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

/// Makes the flags of each check one more result, of bytes.
static void returnFlags(func::FuncOp function) {
  Operation *terminator = function.front().getTerminator();
  for (FailIfOp check :
       llvm::make_early_inc_range(function.getOps<FailIfOp>())) {
    ImplicitLocOpBuilder b(check.getLoc(), check);
    Value flags = check.getFlags();
    auto bytes = QTensorType::get(
        getTensorType(flags).getAxes(), b.getIntegerType(8, /*isSigned=*/false),
        Grid::get(EpsAttr::getPerTensor(b.getContext(), 1), {0, 1}));
    auto emitNumber = [&](double value) -> Value {
      return ConstantOp::create(b, NDArray::scalar(bytes.getRank(), value),
                                bytes.getElementType(), bytes.getGrid());
    };
    Value set = emitNumber(1), clear = emitNumber(0);
    unsigned position = function.getNumResults();
    terminator->insertOperands(
        position, SelectOp::create(b, bytes, flags, set, clear).getResult());
    (void)function.insertResult(
        position, bytes,
        b.getDictionaryAttr(b.getNamedAttr(QTensorDialect::kFailureAttrName,
                                           check.getMessageAttr())));
    check.erase();
  }
}

/// Keeps, in attributes, what the builtin types of the signature cannot say.
static void recordSignature(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  auto describe = [&](Type type, DictionaryAttr existing) {
    auto tensor = cast<QTensorType>(type);
    NamedAttrList attrs(existing);
    attrs.set(QTensorDialect::kAxesAttrName,
              encodeAxes(context, tensor.getAxes()));
    if (tensor.getElementType().isUnsignedInteger() &&
        !attrs.get(QTensorDialect::kDtypeAttrName))
      attrs.set(QTensorDialect::kDtypeAttrName,
                TypeAttr::get(tensor.getElementType()));
    return attrs.getDictionary(context);
  };
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    function.setArgAttrs(index, describe(type, function.getArgAttrDict(index)));
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    function.setResultAttrs(index,
                            describe(type, function.getResultAttrDict(index)));
  declareLeastSizes(function, getLeastSizes(function));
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
    returnFlags(function);
    recordSignature(function);

    TypeConverter converter;
    converter.addConversion([](Type type) { return type; });
    converter.addConversion(toBuiltinType);

    ConversionTarget target(getContext());
    target.addLegalDialect<arith::ArithDialect, linalg::LinalgDialect,
                           math::MathDialect, scf::SCFDialect,
                           tensor::TensorDialect>();
    target.addDynamicallyLegalOp<func::FuncOp>([&](func::FuncOp op) {
      return converter.isSignatureLegal(op.getFunctionType());
    });
    target.addDynamicallyLegalOp<func::ReturnOp>(
        [&](func::ReturnOp op) { return converter.isLegal(op); });

    RewritePatternSet patterns(&getContext());
    populateElementwisePatterns(converter, patterns);
    populateQuantizerPatterns(converter, patterns);
    populateReductionPatterns(converter, patterns);
    populateLoopPatterns(converter, patterns);
    populateMovementPatterns(converter, patterns);
    populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(patterns,
                                                                   converter);
    populateReturnOpTypeConversionPattern(patterns, converter);
    if (failed(applyFullConversion(function, target, std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
