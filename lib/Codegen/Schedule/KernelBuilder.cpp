//===- KernelBuilder.cpp - Build one kernel and its launch ----------------===//

#include "KernelBuilder.h"

#include "../SerialLoop.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

static RankedTensorType getViewedType(exec::ViewAttr view, Type elementType) {
  SmallVector<int64_t> shape = llvm::map_to_vector(
      view.getSizes(), [](Size size) { return size.getStaticOrDynamic(); });
  return RankedTensorType::get(shape, elementType);
}

KernelBuilder::KernelBuilder(exec::ScheduleOp schedule, Block *block,
                             Location loc, StringRef name)
    : builder(loc, schedule) {
  kernel = func::FuncOp::create(builder, name, builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(block);
  launch = exec::LaunchOp::create(builder, SymbolRefAttr::get(kernel),
                                  ValueRange(), /*grid=*/nullptr,
                                  /*block_rows=*/nullptr, /*work=*/nullptr);
  builder.setInsertionPointToEnd(kernel.addEntryBlock());
  builder.setInsertionPoint(func::ReturnOp::create(builder));
}

Value KernelBuilder::getArgument(Value buffer) {
  auto buffers = launch.getBuffers();
  unsigned position = llvm::find(buffers, buffer) - buffers.begin();
  if (position == buffers.size()) {
    // A buffer may be newer than the launch, when a border joins a kernel.
    if (buffer.getParentBlock() == launch->getBlock() &&
        launch->isBeforeInBlock(buffer.getDefiningOp()))
      launch->moveAfter(buffer.getDefiningOp());
    launch.getBuffersMutable().append(buffer);
    (void)kernel.insertArgument(position, buffer.getType(), {},
                                builder.getLoc());
  }
  return kernel.getArgument(position);
}

Value KernelBuilder::load(Placement source, RankedTensorType type) {
  return exec::LoadOp::create(builder, type, getArgument(source.buffer),
                              source.view);
}

void KernelBuilder::store(Value tensor, Placement destination) {
  exec::StoreOp::create(builder, tensor, getArgument(destination.buffer),
                        destination.view);
}

Value KernelBuilder::createSize(Size size) {
  return exec::SizeOp::create(builder, builder.getAttr<exec::SizeAttr>(size));
}

Value KernelBuilder::createEmpty(RankedTensorType type, ArrayRef<Size> sizes) {
  SmallVector<Value> dynamicSizes;
  for (auto [axis, size] : llvm::enumerate(sizes))
    if (type.isDynamicDim(axis))
      dynamicSizes.push_back(createSize(size));
  return tensor::EmptyOp::create(builder, type, dynamicSizes);
}

Value KernelBuilder::cloneConstant(Value scalar) {
  return builder.clone(*scalar.getDefiningOp())->getResult(0);
}

Value KernelBuilder::clone(linalg::GenericOp op, ValueRange operands,
                           IRMapping &mapping) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  for (Value scalar : captured)
    if (!mapping.contains(scalar))
      mapping.map(scalar, cloneConstant(scalar));
  Operation *copy = builder.clone(*op, mapping);
  copy->setOperands(operands);
  return copy->getResult(0);
}

Value KernelBuilder::clone(scf::ForOp loop, IRMapping &mapping) {
  for (Value scalar : getCapturedValues(loop))
    if (!mapping.contains(scalar))
      mapping.map(scalar, cloneConstant(scalar));
  return builder.clone(*loop, mapping)->getResult(0);
}

void KernelBuilder::copy(Placement source, Placement destination,
                         Type elementType) {
  store(load(source, getViewedType(source.view, elementType)), destination);
}

void KernelBuilder::fill(Placement destination, Value scalar) {
  Value empty = createEmpty(getViewedType(destination.view, scalar.getType()),
                            destination.view.getSizes());
  store(linalg::FillOp::create(builder, cloneConstant(scalar), empty)
            .getResult(0),
        destination);
}
