//===- SymbolicShapes.cpp - The size behind each `?` ----------------------===//

#include "SymbolicShapes.h"

#include "qtensor/Support/LinalgConventions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

using MaybeShape = std::optional<SmallVector<Size>>;

std::optional<Size> SymbolicShapes::resolve(OpFoldResult size) const {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return *constant;
  auto value = cast<Value>(size);
  if (auto dim = value.getDefiningOp<tensor::DimOp>()) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    ArrayRef<Size> sizes = getSizes(dim.getSource());
    if (axis && 0 <= *axis && *axis < std::ssize(sizes))
      return sizes[*axis];
  } else if (auto product = value.getDefiningOp<arith::MulIOp>()) {
    if (MaybeShape factors = resolve({product.getLhs(), product.getRhs()}))
      return getProduct(*factors);
  } else if (auto sum = value.getDefiningOp<arith::AddIOp>()) {
    if (MaybeShape terms = resolve({sum.getLhs(), sum.getRhs()}))
      return Size::getFloor(*terms);
  } else if (auto quotient = value.getDefiningOp<arith::DivUIOp>()) {
    std::optional<Size> dividend = resolve(quotient.getLhs());
    if (int64_t divisor = getConstantIntValue(quotient.getRhs()).value_or(0);
        dividend && divisor > 0)
      return Size::getFloor(*dividend, divisor);
  }
  return std::nullopt;
}

MaybeShape SymbolicShapes::resolve(ArrayRef<OpFoldResult> sizes) const {
  SmallVector<Size> resolved;
  for (OpFoldResult size : sizes) {
    std::optional<Size> one = resolve(size);
    if (!one)
      return std::nullopt;
    resolved.push_back(*one);
  }
  return resolved;
}

/// Returns nothing for an op, or a form of one, that the back ends do not know.
MaybeShape SymbolicShapes::inferShape(Operation *op) const {
  auto copyOf = [&](Value tensor) { return llvm::to_vector(getSizes(tensor)); };
  auto isStatic = [](ArrayRef<int64_t> values) {
    return llvm::all_of(values, [](int64_t value) { return value >= 0; });
  };
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  Type element = type.getElementType();
  if (!element.isIntOrFloat() ||
      !llvm::is_contained({8U, 16U, 32U, 64U}, element.getIntOrFloatBitWidth()))
    return std::nullopt;
  return TypeSwitch<Operation *, MaybeShape>(op)
      .Case(
          [&](arith::ConstantOp) { return SmallVector<Size>(type.getShape()); })
      .Case([&](linalg::GenericOp generic) {
        return copyOf(generic.getOutputs().front());
      })
      .Case([&](scf::ForOp loop) { return copyOf(loop.getInitArgs().front()); })
      .Case(
          [&](tensor::EmptyOp empty) { return resolve(empty.getMixedSizes()); })
      .Case([&](tensor::CastOp cast) { return copyOf(cast.getSource()); })
      .Case([&](tensor::ExpandShapeOp expand) {
        return resolve(expand.getMixedOutputShape());
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        ArrayRef<Size> source = getSizes(collapse.getSrc());
        return llvm::map_to_vector(
            collapse.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
              return getProduct(source.slice(group.front(), group.size()));
            });
      })
      .Case([&](tensor::ExtractSliceOp slice) -> MaybeShape {
        if (slice.getSourceType().getRank() != type.getRank() ||
            !resolve(slice.getMixedOffsets()) ||
            !isStatic(slice.getStaticStrides()))
          return std::nullopt;
        return resolve(slice.getMixedSizes());
      })
      .Case([&](tensor::PadOp pad) -> MaybeShape {
        Value fill = pad.getConstantPaddingValue();
        if (!fill || !matchPattern(fill, m_Constant()) ||
            !isStatic(pad.getStaticLow()) || !isStatic(pad.getStaticHigh()))
          return std::nullopt;
        SmallVector<Size> sizes = copyOf(pad.getSource());
        for (auto [size, low, high] :
             llvm::zip_equal(sizes, pad.getStaticLow(), pad.getStaticHigh()))
          size = size + low + high;
        return sizes;
      })
      .Case([&](tensor::ConcatOp concat) -> MaybeShape {
        Size total = 0;
        for (Value input : concat.getInputs())
          total = total + getSizes(input)[concat.getDim()];
        SmallVector<Size> sizes = copyOf(concat.getInputs().front());
        sizes[concat.getDim()] = total;
        return sizes;
      })
      .Default([](Operation *) { return std::nullopt; });
}

static std::optional<Axis> getEncodedAxis(ArrayAttr encoded, size_t index) {
  if (!encoded || index >= encoded.size())
    return std::nullopt;
  return decodeAxis(encoded[index]);
}

LogicalResult SymbolicShapes::visitArgument(BlockArgument argument,
                                            ArrayAttr encoded) {
  SmallVector<Size> &sizes = shapes[argument];
  auto type = cast<RankedTensorType>(argument.getType());
  for (auto [index, dim] : llvm::enumerate(type.getShape())) {
    std::optional<Axis> axis = getEncodedAxis(encoded, index);
    if (!ShapedType::isDynamic(dim))
      sizes.push_back(dim);
    else if (axis && axis->size.asSymbol())
      sizes.push_back(axis->size);
    else
      return emitError(argument.getLoc())
             << "axis " << index << " of input " << argument.getArgNumber()
             << " is dynamic, but '" << kAxesAttrName << "' gives it no symbol";
  }
  return success();
}

static LogicalResult verifySizes(Location loc, ArrayRef<Size> sizes) {
  return verifyAxes([&] { return emitError(loc); }, getUnnamedAxes(sizes));
}

/// A call can check only the sizes that the arguments name.
static LogicalResult verifyLeastSizes(func::FuncOp function,
                                      const SymbolicShapes &shapes) {
  NamedAttrList unchecked(
      function->getAttrOfType<DictionaryAttr>(kLeastSizesAttrName));
  for (Value argument : function.getArguments())
    for (Size size : shapes.getSizes(argument))
      if (Symbol symbol = size.asSymbol())
        unchecked.erase(symbol.getName());
  if (unchecked.empty())
    return success();
  return emitError(function.getLoc())
         << "the size ?" << unchecked.begin()->getName().getValue()
         << " has a least value, which a call cannot check; give it the name "
            "that an input has for it";
}

FailureOr<SymbolicShapes> SymbolicShapes::compute(func::FuncOp function) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!isa<RankedTensorType>(type) ||
        !getDtype(getElementTypeOrSelf(type), {}))
      return emitError(function.getLoc())
             << "inputs and results must be tensors of f32 or integers, but "
                "one is "
             << type;

  SymbolicShapes result;
  for (BlockArgument argument : function.getArguments()) {
    auto encoded = function.getArgAttrOfType<ArrayAttr>(argument.getArgNumber(),
                                                        kAxesAttrName);
    if (failed(result.visitArgument(argument, encoded)) ||
        failed(verifySizes(argument.getLoc(), result.getSizes(argument))))
      return failure();
  }
  if (failed(verifyLeastSizes(function, result)) ||
      failed(result.visitBlock(function.front())))
    return failure();
  return result;
}

/// Whether `loop` only tests the byte that it carries first, and passes all on.
static bool testsFirstByte(scf::WhileOp loop) {
  auto flag =
      loop.getConditionOp().getCondition().getDefiningOp<arith::TruncIOp>();
  auto read = flag ? flag.getIn().getDefiningOp<tensor::ExtractOp>() : nullptr;
  ValueRange carried = loop.getBeforeArguments();
  return read && read.getType().isInteger(8) && read.getIndices().empty() &&
         !carried.empty() && read.getTensor() == carried.front() &&
         llvm::equal(loop.getConditionOp().getArgs(), carried) &&
         llvm::all_of(carried.getTypes(), llvm::IsaPred<RankedTensorType>);
}

LogicalResult SymbolicShapes::visitLoop(scf::WhileOp loop) {
  if (!testsFirstByte(loop))
    return loop.emitOpError("is not supported, in this form, by the back ends");
  for (auto [first, argument, result] : llvm::zip_equal(
           loop.getInits(), loop.getAfterArguments(), loop.getResults())) {
    SmallVector<Size> sizes(getSizes(first));
    shapes[argument] = sizes;
    shapes[result] = sizes;
  }
  if (failed(visitBlock(*loop.getAfterBody())))
    return failure();
  if (!llvm::equal(loop.getInits(), loop.getYieldedValues(),
                   [&](Value first, Value next) {
                     return getSizes(first) == getSizes(next);
                   }))
    return loop.emitOpError(
        "must keep the sizes of the tensors that it carries");
  return success();
}

LogicalResult SymbolicShapes::visitBlock(Block &block) {
  for (Operation &op : block.without_terminator()) {
    if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      if (failed(visitLoop(loop)))
        return failure();
      continue;
    }
    // A serial loop may end with scalars, which nothing reads.
    bool givesTensor = (op.getNumResults() == 1 ||
                        (isa<scf::ForOp>(op) && op.getNumResults() != 0)) &&
                       isa<RankedTensorType>(op.getResult(0).getType());
    if (!givesTensor && isa<arith::ConstantOp, arith::AddIOp, arith::MulIOp,
                            arith::DivUIOp, tensor::DimOp>(op))
      continue;
    MaybeShape sizes = givesTensor ? inferShape(&op) : std::nullopt;
    if (!sizes)
      return op.emitOpError("is not supported, in this form, by the back ends");
    if (failed(verifySizes(op.getLoc(), *sizes)))
      return failure();
    shapes[op.getResult(0)] = *sizes;
  }
  return success();
}

SmallVector<Axis> SymbolicShapes::getAxes(Value tensor,
                                          ArrayAttr encoded) const {
  SmallVector<Axis> axes;
  for (auto [index, size] : llvm::enumerate(getSizes(tensor))) {
    StringAttr name = getEncodedAxis(encoded, index).value_or(Axis()).name;
    bool isTaken =
        llvm::any_of(axes, [&](Axis axis) { return axis.name == name; });
    axes.push_back({size, isTaken ? nullptr : name});
  }
  return axes;
}
