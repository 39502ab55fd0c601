//===- SerialKernel.cpp - A serial loop, on buffers -----------------------===//

#include "SerialKernel.h"

#include "../SerialLoop.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// Copies a loop, and leaves out the tensors that pass through its ops.
class SerialEmitter {
public:
  SerialEmitter(KernelRewriter &kernel, scf::ForOp loop);

  void emit(Operation *op);

  IRMapping scalars;

private:
  Value emitAddress(const Operand &operand, ValueRange indices);
  void emitWithoutTensors(Operation *op);

  IndexBuilder &b;
  Operand updated;
  DenseMap<Value, Operand> sources;
};
} // namespace

static SmallVector<Value> dropTensors(ValueRange values) {
  return llvm::filter_to_vector<6>(
      values, [](Value value) { return !isa<TensorType>(value.getType()); });
}

SerialEmitter::SerialEmitter(KernelRewriter &kernel, scf::ForOp loop)
    : b(kernel.getBuilder()) {
  auto pass = [&](auto op) {
    exec::ViewAttr view = op.getView();
    return kernel.pass(
        Access{op.getBuffer(), op.getTensor().getType().getElementType(),
               view.getStorageType(), llvm::to_vector(view.getOffset()),
               llvm::to_vector(view.getStrides()),
               /*constant=*/{}});
  };
  updated = pass(cast<exec::StoreOp>(*loop->user_begin()));
  for (Value value : getCapturedValues(loop)) {
    Operation *op = value.getDefiningOp();
    if (auto load = dyn_cast<exec::LoadOp>(op))
      sources[value] = pass(load);
    else if (auto size = dyn_cast<exec::SizeOp>(op))
      scalars.map(value, b.size(size.getSize().getValue()));
    else
      b.clone(*op, scalars);
  }
}

Value SerialEmitter::emitAddress(const Operand &operand, ValueRange indices) {
  Value address = b.size(0);
  for (Size term : operand.offset)
    address = b.add(address, b.size(term));
  for (auto [index, stride] : llvm::zip_equal(indices, operand.strides))
    address = b.add(address, b.mul(scalars.lookup(index), b.size(stride)));
  return address;
}

void SerialEmitter::emitWithoutTensors(Operation *op) {
  OperationState state(op->getLoc(), op->getName());
  for (Value operand : dropTensors(op->getOperands()))
    state.addOperands(scalars.lookup(operand));
  SmallVector<Value> results = dropTensors(op->getResults());
  state.addTypes(SmallVector<Type>(ValueRange(results).getTypes()));
  state.addAttributes(op->getAttrs());
  for ([[maybe_unused]] Region &region : op->getRegions())
    state.addRegion();
  Operation *copy = b.insert(Operation::create(state));
  scalars.map(results, copy->getResults());

  OpBuilder::InsertionGuard guard(b);
  for (auto [from, to] :
       llvm::zip_equal(op->getRegions(), copy->getRegions())) {
    for (Block &block : from) {
      Block *own = b.createBlock(&to);
      for (Value argument : dropTensors(block.getArguments()))
        scalars.map(argument,
                    own->addArgument(argument.getType(), argument.getLoc()));
      for (Operation &nested : block)
        emit(&nested);
    }
  }
}

void SerialEmitter::emit(Operation *op) {
  if (auto read = dyn_cast<tensor::ExtractOp>(op)) {
    Operand source = sources.lookup_or(read.getTensor(), updated);
    Value element = memref::LoadOp::create(
        b, source.memory, emitAddress(source, read.getIndices()));
    if (element.getType() != source.elementType)
      element = arith::TruncIOp::create(b, source.elementType, element);
    scalars.map(read.getResult(), element);
  } else if (auto write = dyn_cast<tensor::InsertOp>(op)) {
    Value element = scalars.lookup(write.getScalar());
    Type storage = cast<MemRefType>(updated.memory.getType()).getElementType();
    if (element.getType() != storage)
      element = arith::ExtUIOp::create(b, storage, element);
    memref::StoreOp::create(b, element, updated.memory,
                            emitAddress(updated, write.getIndices()));
  } else {
    emitWithoutTensors(op);
  }
}

static Size getRounds(scf::ForOp loop) {
  if (auto size = loop.getUpperBound().getDefiningOp<exec::SizeOp>())
    return size.getSize().getValue();
  return std::max<int64_t>(*getConstantIntValue(loop.getUpperBound()), 0);
}

void qtensor::emitSerialKernel(KernelRewriter &kernel, ItemLoop forEachItem) {
  IndexBuilder &b = kernel.getBuilder();
  scf::ForOp loop = kernel.getSerialLoop();
  SerialEmitter emitter(kernel, loop);
  SmallVector<scf::ForOp> nest = getIndependentLoops(loop);
  forEachItem(
      getProduct(llvm::map_to_vector(nest, getRounds)), [&](Value item) {
        if (nest.empty())
          return emitter.emit(loop);
        for (scf::ForOp own : llvm::reverse(nest)) {
          Value rounds = b.size(getRounds(own));
          emitter.scalars.map(own.getInductionVar(), b.rem(item, rounds));
          item = b.div(item, rounds);
        }
        for (Operation &op : nest.back().getBody()->without_terminator())
          emitter.emit(&op);
      });
}
