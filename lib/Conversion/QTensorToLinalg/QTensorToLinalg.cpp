//===- QTensorToLinalg.cpp - Lower the qtensor dialect to linalg ----------===//

#include "LinalgBuilder.h"
#include "qtensor/Conversion/Passes.h"
#include "qtensor/Dialect/QTensor/IR/LeastSizes.h"
#include "qtensor/Dialect/QTensor/IR/SymbolSources.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_CONVERTQTENSORTOLINALGPASS
#include "qtensor/Conversion/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static LogicalResult verifyIntegerized(func::FuncOp function) {
  WalkResult walked = function.walk([](Operation *op) -> WalkResult {
    if (isa<QuantizeOp, DequantizeOp>(op) &&
        !getTensorType(op->getResult(0)).hasCodes())
      return op->emitOpError("gives floats; run qtensor-integerize first");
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
    (void)function.insertResult(position, bytes,
                                b.getDictionaryAttr(b.getNamedAttr(
                                    kFailureAttrName, check.getMessageAttr())));
    check.erase();
  }
}

/// Keeps, in attributes, what the builtin types of the signature cannot say.
static void recordSignature(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  auto describe = [&](Type type, DictionaryAttr existing) {
    auto tensor = dyn_cast<QTensorType>(type);
    if (!tensor)
      return existing;
    NamedAttrList attrs(existing);
    attrs.set(kAxesAttrName, encodeAxes(context, tensor.getAxes()));
    if (tensor.getElementType().isUnsignedInteger() &&
        !attrs.get(kDtypeAttrName))
      attrs.set(kDtypeAttrName, TypeAttr::get(tensor.getElementType()));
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
/// Converts the types of an op that takes values of any type.
template <typename OpTy>
struct RetypeOp final : OpConversionPattern<OpTy> {
  using OpConversionPattern<OpTy>::OpConversionPattern;

  LogicalResult
  matchAndRewrite(OpTy op, typename OpTy::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    const TypeConverter &converter = *this->getTypeConverter();
    OperationState state(op.getLoc(), op->getName(), adaptor.getOperands(), {},
                         op->getAttrs());
    if (failed(converter.convertTypes(op->getResultTypes(), state.types)))
      return failure();
    for ([[maybe_unused]] Region &region : op->getRegions())
      state.addRegion();
    Operation *converted = rewriter.create(state);
    for (auto [from, to] :
         llvm::zip_equal(op->getRegions(), converted->getRegions())) {
      rewriter.inlineRegionBefore(from, to, to.end());
      if (failed(rewriter.convertRegionTypes(&to, converter)))
        return failure();
    }
    rewriter.replaceOp(op, converted);
    return success();
  }
};
} // namespace

void qtensor::populateQTensorToBuiltinTypeConversion(TypeConverter &converter) {
  converter.addConversion(
      [](QTensorType type) { return type.getBuiltinType(); });
  converter.addSourceMaterialization([](OpBuilder &builder, QTensorType type,
                                        ValueRange inputs,
                                        Location loc) -> Value {
    return FromBuiltinOp::create(builder, loc, type, inputs.front());
  });
  converter.addTargetMaterialization([](OpBuilder &builder, RankedTensorType,
                                        ValueRange inputs,
                                        Location loc) -> Value {
    if (!isa<QTensorType>(inputs.front().getType()))
      return {};
    return ToBuiltinOp::create(builder, loc, inputs.front());
  });
}

template <typename... OpTys>
static void addRetyping(const TypeConverter &converter,
                        RewritePatternSet &patterns, ConversionTarget &target) {
  patterns.add<RetypeOp<OpTys>...>(converter, patterns.getContext());
  target.addDynamicallyLegalOp<OpTys...>([&](Operation *op) {
    return converter.isLegal(op) &&
           llvm::all_of(op->getRegions(), [&](Region &region) {
             return converter.isLegal(&region);
           });
  });
}

/// Has functions, calls, branches and loops pass builtin tensors on.
static void populateStructuralConversion(const TypeConverter &converter,
                                         RewritePatternSet &patterns,
                                         ConversionTarget &target) {
  populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(patterns,
                                                                 converter);
  populateBranchOpInterfaceTypeConversionPattern(patterns, converter);
  scf::populateSCFStructuralTypeConversionsAndLegality(converter, patterns,
                                                       target);
  addRetyping<arith::SelectOp, func::CallIndirectOp, func::CallOp,
              func::ConstantOp, func::ReturnOp, scf::ExecuteRegionOp,
              scf::IndexSwitchOp, UnrealizedConversionCastOp>(converter,
                                                              patterns, target);

  target.addDynamicallyLegalOp<func::FuncOp>([&](func::FuncOp op) {
    return converter.isSignatureLegal(op.getFunctionType()) &&
           converter.isLegal(&op.getBody());
  });
  target.addDynamicallyLegalOp<scf::YieldOp>(
      [&](Operation *op) { return converter.isLegal(op); });
  target.markUnknownOpDynamicallyLegal([&](Operation *op) {
    return !isa<BranchOpInterface>(op) ||
           !isa<func::FuncOp, scf::ExecuteRegionOp>(op->getParentOp()) ||
           converter.isLegal(op);
  });
}

static LogicalResult convertFunction(func::FuncOp function, bool mayRetype) {
  if (failed(verifyIntegerized(function)) || failed(verifySymbols(function)))
    return failure();
  if (mayRetype)
    returnFlags(function);
  recordSignature(function);

  TypeConverter converter;
  converter.addConversion([](Type type) { return type; });
  converter.addConversion([&](FunctionType type) {
    auto convert = [&](TypeRange types) {
      return llvm::map_to_vector(
          types, [&](Type own) { return converter.convertType(own); });
    };
    return type.clone(convert(type.getInputs()), convert(type.getResults()));
  });
  populateQTensorToBuiltinTypeConversion(converter);

  ConversionTarget target(*function.getContext());
  target.addIllegalDialect<QTensorDialect>();
  RewritePatternSet patterns(function.getContext());
  populateControlPatterns(converter, patterns);
  populateElementwisePatterns(converter, patterns);
  populateMovementPatterns(converter, patterns);
  populateQuantizerPatterns(converter, patterns);
  populateReductionPatterns(converter, patterns);
  populateSortPatterns(converter, patterns);
  populateUpdatePatterns(converter, patterns);
  populateStructuralConversion(converter, patterns, target);
  if (failed(applyPartialConversion(function, target, std::move(patterns))))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  function.walk(
      [&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

namespace {
struct ConvertQTensorToLinalg final
    : qtensor::impl::ConvertQTensorToLinalgPassBase<ConvertQTensorToLinalg> {
  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions =
        getFunctions(getOperation(), Precondition::Positional);
    if (failed(functions))
      return signalPassFailure();
    FunctionUses uses(getOperation());
    for (func::FuncOp function : *functions)
      if (failed(convertFunction(function, uses.mayRetype(function))))
        return signalPassFailure();
  }
};
} // namespace
