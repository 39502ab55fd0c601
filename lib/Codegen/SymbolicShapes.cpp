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

SmallVector<Size> SymbolicShapes::inferSizes(Operation *op) const {
  auto copyOf = [&](Value tensor) { return llvm::to_vector(getSizes(tensor)); };
  return TypeSwitch<Operation *, SmallVector<Size>>(op)
      .Case([&](arith::ConstantOp constant) {
        return SmallVector<Size>(
            cast<ShapedType>(constant.getType()).getShape());
      })
      .Case([&](linalg::GenericOp generic) {
        return copyOf(generic.getOutputs().front());
      })
      .Case([&](scf::ForOp loop) { return copyOf(loop.getInitArgs().front()); })
      .Case([&](tensor::EmptyOp empty) {
        return *resolve(empty.getMixedSizes());
      })
      .Case([&](tensor::CastOp cast) { return copyOf(cast.getSource()); })
      .Case([&](tensor::ExpandShapeOp expand) {
        return *resolve(expand.getMixedOutputShape());
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        ArrayRef<Size> source = getSizes(collapse.getSrc());
        return llvm::map_to_vector(
            collapse.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
              return getProduct(source.slice(group.front(), group.size()));
            });
      })
      .Case([&](tensor::ExtractSliceOp slice) {
        return *resolve(slice.getMixedSizes());
      })
      .Case([&](tensor::PadOp pad) {
        SmallVector<Size> sizes = copyOf(pad.getSource());
        for (auto [size, low, high] :
             llvm::zip_equal(sizes, pad.getStaticLow(), pad.getStaticHigh()))
          size = size + low + high;
        return sizes;
      })
      .Case([&](tensor::ConcatOp concat) {
        Size total = 0;
        for (Value input : concat.getInputs())
          total = total + getSizes(input)[concat.getDim()];
        SmallVector<Size> sizes = copyOf(concat.getInputs().front());
        sizes[concat.getDim()] = total;
        return sizes;
      });
}

ArrayRef<Size> SymbolicShapes::infer(Operation *op) {
  return shapes[op->getResult(0)] = inferSizes(op);
}

void SymbolicShapes::enter(scf::WhileOp loop) {
  for (auto [first, argument, result] : llvm::zip_equal(
           loop.getInits(), loop.getAfterArguments(), loop.getResults())) {
    SmallVector<Size> sizes(getSizes(first));
    shapes[argument] = sizes;
    shapes[result] = sizes;
  }
}

static std::optional<Axis> getEncodedAxis(ArrayAttr encoded, size_t index) {
  if (!encoded || index >= encoded.size())
    return std::nullopt;
  return decodeAxis(encoded[index]);
}

Symbol SymbolicShapes::findSymbol(BlockArgument input, size_t axis) {
  auto function = cast<func::FuncOp>(input.getOwner()->getParentOp());
  auto encoded =
      function.getArgAttrOfType<ArrayAttr>(input.getArgNumber(), kAxesAttrName);
  return getEncodedAxis(encoded, axis).value_or(Axis()).size.asSymbol();
}

SymbolicShapes::SymbolicShapes(func::FuncOp function) {
  for (BlockArgument input : function.getArguments()) {
    SmallVector<Size> &sizes = shapes[input];
    for (auto [axis, size] :
         llvm::enumerate(cast<ShapedType>(input.getType()).getShape()))
      sizes.push_back(
          ShapedType::isDynamic(size) ? Size(findSymbol(input, axis)) : size);
  }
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
