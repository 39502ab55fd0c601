//===- ConvertToEmitC.cpp - Lower firmware to EmitC -----------------------===//

#include "qtensor/Codegen/Targets/Micro/Passes.h"
#include "qtensor/Support/CSyntax.h"
#include "qtensor/Support/LinalgConventions.h"

#include "mlir/Conversion/ArithToEmitC/ArithToEmitC.h"
#include "mlir/Conversion/FuncToEmitC/FuncToEmitC.h"
#include "mlir/Conversion/SCFToEmitC/SCFToEmitC.h"
#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Dialect/EmitC/Transforms/TypeConversions.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_CONVERTFIRMWARETOEMITCPASS
#include "qtensor/Codegen/Targets/Micro/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

static Value declareVariable(ImplicitLocOpBuilder &b, Type type) {
  return emitc::VariableOp::create(b, emitc::LValueType::get(type),
                                   b.getAttr<emitc::OpaqueAttr>(""));
}

static Value readVariable(ImplicitLocOpBuilder &b, Value variable) {
  return emitc::LoadOp::create(
      b, cast<emitc::LValueType>(variable.getType()).getValueType(), variable);
}

static void emitVerbatim(ImplicitLocOpBuilder &b, const Twine &text,
                         ValueRange operands = {}) {
  emitc::VerbatimOp::create(b, b.getStringAttr(text), operands);
}

static Value emitElement(ImplicitLocOpBuilder &b, Value pointer, Value index) {
  return emitc::SubscriptOp::create(
      b, cast<TypedValue<emitc::PointerType>>(pointer), index);
}

//===----------------------------------------------------------------------===//
// What upstream's patterns lack
//===----------------------------------------------------------------------===//

using Rewriter = ConversionPatternRewriter;

static void lowerToC(ImplicitLocOpBuilder &b, memref::GlobalOp op,
                     memref::GlobalOp::Adaptor, Rewriter &rewriter) {
  // EmitC would print all weights on one line, which C99 does not allow.
  emitVerbatim(b,
               defineCArray(op.getSymName(),
                            TypedArray::fromAttr(op.getConstantInitValue())));
  rewriter.eraseOp(op);
}

static void lowerToC(ImplicitLocOpBuilder &b, memref::GetGlobalOp op,
                     memref::GetGlobalOp::Adaptor, Rewriter &rewriter) {
  Type element = op.getType().getElementType();
  rewriter.replaceOpWithNewOp<emitc::LiteralOp>(
      op, emitc::PointerType::get(element),
      b.getStringAttr("((" + getCTypeName(element) + " *)" + op.getName() +
                      ")"));
}

static void lowerToC(ImplicitLocOpBuilder &b, memref::ViewOp op,
                     memref::ViewOp::Adaptor adaptor, Rewriter &rewriter) {
  Value bytes = emitc::ApplyOp::create(
      b, adaptor.getSource().getType(), "&",
      emitElement(b, adaptor.getSource(), adaptor.getByteShift()));
  rewriter.replaceOpWithNewOp<emitc::CastOp>(
      op, emitc::PointerType::get(op.getType().getElementType()), bytes);
}

static void lowerToC(ImplicitLocOpBuilder &b, memref::LoadOp op,
                     memref::LoadOp::Adaptor adaptor, Rewriter &rewriter) {
  Value element =
      emitElement(b, adaptor.getMemref(), adaptor.getIndices().front());
  if (!op.getType().isInteger(8)) {
    Value copy = declareVariable(b, op.getType());
    emitVerbatim(b, "memcpy(&{}, &{}, sizeof {});", {copy, element, copy});
    element = copy;
  }
  rewriter.replaceOp(op, readVariable(b, element));
}

static void lowerToC(ImplicitLocOpBuilder &b, memref::StoreOp op,
                     memref::StoreOp::Adaptor adaptor, Rewriter &rewriter) {
  Value value = adaptor.getValue();
  Value element =
      emitElement(b, adaptor.getMemref(), adaptor.getIndices().front());
  if (value.getType().isInteger(8))
    emitc::AssignOp::create(b, element, value);
  else
    emitVerbatim(b, "memcpy(&{}, &{}, sizeof {});", {element, value, value});
  rewriter.eraseOp(op);
}

/// EmitC has no such loop, so its braces are text.
static void lowerToC(ImplicitLocOpBuilder &b, scf::WhileOp op,
                     scf::WhileOp::Adaptor adaptor, Rewriter &rewriter) {
  auto declareAll = [&](TypeRange types) {
    return llvm::map_to_vector(types, [&](Type type) {
      return declareVariable(b, type.isIndex() ? b.getType<emitc::SizeTType>()
                                               : type);
    });
  };
  auto assignAll = [&](ValueRange variables, ValueRange values) {
    for (auto [variable, value] : llvm::zip_equal(variables, values))
      emitc::AssignOp::create(b, variable, rewriter.getRemappedValue(value));
  };
  auto readAll = [&](ValueRange variables) {
    return llvm::map_to_vector(
        variables, [&](Value variable) { return readVariable(b, variable); });
  };
  SmallVector<Value> carried = declareAll(op.getInits().getTypes());
  SmallVector<Value> passed = declareAll(op.getResultTypes());
  scf::ConditionOp test = op.getConditionOp();
  scf::YieldOp end = op.getYieldOp();
  assignAll(carried, op.getInits());
  emitVerbatim(b, "for (;;) {");
  rewriter.inlineBlockBefore(op.getBeforeBody(), op, readAll(carried));
  assignAll(passed, test.getArgs());
  emitVerbatim(b, "if (!{}) break;", test.getCondition());
  rewriter.inlineBlockBefore(op.getAfterBody(), op, readAll(passed));
  assignAll(carried, end.getOperands());
  emitVerbatim(b, "}");
  rewriter.eraseOp(test);
  rewriter.eraseOp(end);
  rewriter.replaceOp(op, readAll(passed));
}

namespace {
/// Upstream's patterns divide integers, but no `size_t`.
template <typename ArithOp, typename COp>
struct DivideIndices final : OpConversionPattern<ArithOp> {
  using OpConversionPattern<ArithOp>::OpConversionPattern;

  LogicalResult matchAndRewrite(ArithOp op, typename ArithOp::Adaptor adaptor,
                                Rewriter &rewriter) const override {
    if (!op.getType().isIndex())
      return failure();
    rewriter.replaceOpWithNewOp<COp>(op, adaptor.getLhs().getType(),
                                     adaptor.getLhs(), adaptor.getRhs());
    return success();
  }
};

template <typename OpTy>
struct LowerToC final : OpConversionPattern<OpTy> {
  using OpConversionPattern<OpTy>::OpConversionPattern;

  LogicalResult matchAndRewrite(OpTy op, typename OpTy::Adaptor adaptor,
                                Rewriter &rewriter) const override {
    ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
    lowerToC(builder, op, adaptor, rewriter);
    return success();
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// The file
//===----------------------------------------------------------------------===//

/// Gives an entry the types that its header has.
static void matchHeader(emitc::FuncOp entry) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(entry.getLoc(), &entry.front());
  for (BlockArgument argument : entry.getArguments()) {
    auto own = cast<emitc::PointerType>(argument.getType());
    unsigned index = argument.getArgNumber();
    std::string pointee =
        index == 0 ? "void"
                   : getCTypeName(getDtype(own.getPointee(),
                                           entry.getArgAttrDict(index)));
    if (entry.getArgAttr(index, LLVM::LLVMDialect::getReadonlyAttrName()))
      pointee = "const " + pointee;
    argument.setType(
        emitc::PointerType::get(b.getType<emitc::OpaqueType>(pointee)));
    if (argument.use_empty())
      continue;
    auto converted = emitc::CastOp::create(b, own, argument);
    argument.replaceAllUsesExcept(converted, converted);
  }
  entry.setType(b.getFunctionType(entry.front().getArgumentTypes(),
                                  entry.getResultTypes()));
}

/// Marks what nothing reads as used, so that C compilers do not warn of it.
static void silenceUnused(emitc::FuncOp function) {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  for (Value argument : function.getArguments())
    if (argument.use_empty())
      emitVerbatim(b, "(void){};", argument);
  function.walk([&](Operation *op) {
    if (op->getNumResults() != 1 || !op->use_empty())
      return;
    b.setInsertionPointAfter(op);
    emitVerbatim(b, "(void){};", op->getResult(0));
  });
}

static LogicalResult verifyFitsC(ModuleOp module) {
  WalkResult walked = module.walk([](Operation *op) -> WalkResult {
    // A constant has lost its location, unlike the op that reads it.
    if (op->hasTrait<OpTrait::ConstantLike>() ||
        llvm::none_of(op->getResultTypes(),
                      [](Type type) { return type.isInteger(128); }))
      return WalkResult::advance();
    return emitError(op->getLoc(),
                     "this needs sums of 128 bits, which C99 lacks; quantize "
                     "its operands, or its result to fewer bits");
  });
  return failure(walked.wasInterrupted());
}

static LogicalResult convertToEmitC(ModuleOp module) {
  MLIRContext *context = module.getContext();
  TypeConverter converter;
  converter.addConversion([](Type type) { return type; });
  converter.addConversion([](MemRefType type) {
    return emitc::PointerType::get(type.getElementType());
  });
  populateEmitCSizeTTypeConversions(converter);
  RewritePatternSet patterns(context);
  populateArithToEmitCPatterns(converter, patterns);
  populateFuncToEmitCPatterns(converter, patterns);
  populateSCFToEmitCConversionPatterns(patterns, converter);
  patterns.add<DivideIndices<arith::DivUIOp, emitc::DivOp>,
               DivideIndices<arith::RemUIOp, emitc::RemOp>,
               LowerToC<memref::GetGlobalOp>, LowerToC<memref::GlobalOp>,
               LowerToC<memref::LoadOp>, LowerToC<memref::StoreOp>,
               LowerToC<memref::ViewOp>, LowerToC<scf::WhileOp>>(converter,
                                                                 context);
  ConversionTarget target(*context);
  target.addLegalDialect<emitc::EmitCDialect>();
  target.addLegalOp<ModuleOp>();
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();

  for (auto function : module.getOps<emitc::FuncOp>()) {
    if (function.isPublic())
      matchHeader(function);
    silenceUnused(function);
  }
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), module.getBody());
  emitc::IncludeOp::create(b, (module.getName().value_or("model") + ".h").str(),
                           /*is_standard_include=*/false);
  for (StringRef header : {"stdbool.h", "stddef.h", "string.h"})
    emitc::IncludeOp::create(b, header, /*is_standard_include=*/true);
  return success();
}

namespace {
struct ConvertFirmwareToEmitC final
    : qtensor::impl::ConvertFirmwareToEmitCPassBase<ConvertFirmwareToEmitC> {
  void runOnOperation() override {
    if (failed(verifyFitsC(getOperation())) ||
        failed(convertToEmitC(getOperation())))
      signalPassFailure();
  }
};
} // namespace
