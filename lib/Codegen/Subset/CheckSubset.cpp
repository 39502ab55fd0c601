//===- CheckSubset.cpp - Refuse what the back ends cannot compile ---------===//

#include "Rules.h"
#include "qtensor/Codegen/Passes.h"
#include "qtensor/Support/LinalgConventions.h"
#include "qtensor/Support/TypedArray.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_CHECKSUBSETPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::subset;

InFlightDiagnostic subset::refuse(Operation *op) {
  // Hoisted constants, and the bodies of named ops, have no lines of their own.
  Operation *written = op;
  if (isa<UnknownLoc>(op->getLoc()) && isa<arith::ConstantOp>(op) &&
      !op->use_empty())
    written = *op->user_begin();
  while (isa<UnknownLoc>(written->getLoc()) && written->getParentOp())
    written = written->getParentOp();
  return emitError(written->getLoc()) << "'" << op->getName() << "' op ";
}

static LogicalResult checkLimits(Location loc, ArrayRef<Size> sizes) {
  return verifyAxes([&] { return emitError(loc); }, getUnnamedAxes(sizes));
}

//===----------------------------------------------------------------------===//
// The signature
//===----------------------------------------------------------------------===//

static LogicalResult checkSignatureTypes(func::FuncOp function) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (auto tensor = dyn_cast<RankedTensorType>(type);
        !tensor || tensor.getEncoding() ||
        !getDtype(tensor.getElementType(), {}))
      return emitError(function.getLoc())
             << "inputs and results must be tensors of f32 or integers, but "
                "one is "
             << type;
  return success();
}

/// A call gives each symbol its value, and checks it, by name.
static LogicalResult checkSymbols(func::FuncOp function) {
  DenseMap<StringAttr, Symbol> symbols;
  for (BlockArgument input : function.getArguments()) {
    auto type = cast<RankedTensorType>(input.getType());
    for (int64_t axis : llvm::seq(type.getRank())) {
      if (!type.isDynamicDim(axis))
        continue;
      Symbol symbol = SymbolicShapes::findSymbol(input, axis);
      if (!symbol)
        return emitError(input.getLoc())
               << "axis " << axis << " of input " << input.getArgNumber()
               << " is dynamic, but '" << kAxesAttrName
               << "' gives it no symbol";
      if (symbols.try_emplace(symbol.getName(), symbol).first->second != symbol)
        return emitError(input.getLoc())
               << "the size ?" << symbol.getName().getValue()
               << " has two different bounds";
    }
  }
  for (NamedAttribute least : NamedAttrList(
           function->getAttrOfType<DictionaryAttr>(kLeastSizesAttrName)))
    if (!symbols.contains(least.getName()))
      return emitError(function.getLoc())
             << "the size ?" << least.getName().getValue()
             << " has a least value, which a call cannot check; give it the "
                "name that an input has for it";
  return success();
}

//===----------------------------------------------------------------------===//
// The ops
//===----------------------------------------------------------------------===//

static LogicalResult checkTensorType(Operation *op, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding())
    return refuse(op)
           << "must give a ranked tensor with no encoding, but gives " << type;
  if (!isElementType(tensor.getElementType()))
    return refuse(op) << "gives a tensor of " << tensor.getElementType()
                      << ", but kernels store only i8, i16, i32, i64, f32 and "
                         "f64";
  return success();
}

static LogicalResult checkSizeArithmetic(Operation *op,
                                         const SymbolicShapes &shapes) {
  if (!op->getResult(0).getType().isIndex() ||
      !shapes.resolve(op->getResult(0)))
    return refuse(op) << "is outside of any kernel, and so must compute an "
                         "index that never falls as an input grows, with "
                         "constant axes and divisors";
  return success();
}

/// Checks all of `op` but the tensor that it gives.
static LogicalResult checkForm(Operation *op, const SymbolicShapes &shapes) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](arith::ConstantOp constant) {
        auto elements = dyn_cast<ElementsAttr>(constant.getValue());
        return elements ? TypedArray::verifyAttr(elements,
                                                 [&] { return refuse(op); })
                        : success();
      })
      .Case([&](linalg::GenericOp own) { return checkGeneric(own, shapes); })
      .Case([](scf::ForOp loop) { return verifySerialLoop(loop); })
      .Case<tensor::EmptyOp, tensor::CastOp, tensor::CollapseShapeOp,
            tensor::ExpandShapeOp, tensor::ExtractSliceOp, tensor::PadOp,
            tensor::ConcatOp>([&](auto) { return checkTensorOp(op, shapes); })
      .Default([&](Operation *) -> LogicalResult {
        if (isa<linalg::LinalgOp>(op) && op->getNumResults() != 0)
          return refuse(op) << "must become a linalg.generic first; run "
                               "qtensor-fuse-elementwise";
        if (op->hasTrait<OpTrait::Elementwise>() || isa<tensor::ExtractOp>(op))
          return refuse(op) << "must be in the body of a linalg.generic or of "
                               "an scf.for";
        return refuse(op) << "is not one of the ops that the back ends have, "
                             "which qtensor-check-subset lists";
      });
}

static LogicalResult checkOp(Operation *op, SymbolicShapes &shapes) {
  if (op->getNumResults() == 1 &&
      op->getResult(0).getType().isIntOrIndexOrFloat()) {
    if (isa<arith::ConstantOp>(op))
      return success();
    if (isa<arith::AddIOp, arith::MulIOp, arith::DivUIOp, tensor::DimOp>(op))
      return checkSizeArithmetic(op, shapes);
  }
  if (failed(checkForm(op, shapes)))
    return failure();
  Value tensor = op->getResult(0);
  if (failed(checkTensorType(op, tensor.getType())))
    return failure();
  ArrayRef<Size> sizes = shapes.infer(op);
  for (auto [declared, size] :
       llvm::zip_equal(cast<ShapedType>(tensor.getType()).getShape(), sizes))
    if (!ShapedType::isDynamic(declared) && size != declared)
      return refuse(op) << "gives an axis of " << size << " the static size "
                        << declared;
  return checkLimits(op->getLoc(), sizes);
}

static LogicalResult checkBlock(Block &block, SymbolicShapes &shapes);

static LogicalResult checkWhile(scf::WhileOp loop, SymbolicShapes &shapes) {
  if (failed(checkCondition(loop)))
    return failure();
  shapes.enter(loop);
  if (failed(checkBlock(*loop.getAfterBody(), shapes)))
    return failure();
  for (auto [first, next] :
       llvm::zip_equal(loop.getInits(), loop.getYieldedValues()))
    if (shapes.getSizes(first) != shapes.getSizes(next))
      return refuse(loop) << "must keep the sizes of the tensors that it "
                             "carries";
  return success();
}

static LogicalResult checkBlock(Block &block, SymbolicShapes &shapes) {
  for (Operation &op : block) {
    if (isa<func::ReturnOp, scf::YieldOp>(op))
      break;
    auto loop = dyn_cast<scf::WhileOp>(op);
    if (failed(loop ? checkWhile(loop, shapes) : checkOp(&op, shapes)))
      return failure();
  }
  return success();
}

FailureOr<SymbolicShapes> qtensor::checkSubset(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return LogicalResult(refuse(function) << "must have a body of one block");
  if (failed(checkSignatureTypes(function)) || failed(checkSymbols(function)))
    return failure();
  SymbolicShapes shapes(function);
  for (Value input : function.getArguments())
    if (failed(checkLimits(input.getLoc(), shapes.getSizes(input))))
      return failure();
  if (failed(checkBlock(function.front(), shapes)))
    return failure();
  return shapes;
}

namespace {
struct CheckSubset final : qtensor::impl::CheckSubsetPassBase<CheckSubset> {
  void runOnOperation() override {
    if (failed(checkSubset(getOperation())))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
