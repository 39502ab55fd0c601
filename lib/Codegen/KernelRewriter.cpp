//===- KernelRewriter.cpp - Give a kernel a body of loops -----------------===//

#include "KernelRewriter.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

static DenseMap<SymbolAttr, Value>
addSymbols(Block *body, ArrayRef<SymbolAttr> symbols, Location loc) {
  DenseMap<SymbolAttr, Value> values;
  for (SymbolAttr symbol : symbols)
    values[symbol] = body->addArgument(IndexType::get(loc.getContext()), loc);
  return values;
}

KernelRewriter::KernelRewriter(func::FuncOp kernel, exec::LaunchOp launch,
                               ArrayRef<SymbolAttr> symbols,
                               bool hasStaticBuffers)
    : kernel(kernel), launch(launch), hasStaticBuffers(hasStaticBuffers),
      body(kernel.addBlock()),
      builder(kernel.getLoc(), body,
              addSymbols(body, symbols, kernel.getLoc())) {}

Value KernelRewriter::addArgument() {
  return body->addArgument(builder.getIndexType(), builder.getLoc());
}

Value KernelRewriter::getPassed(Value oldArgument) {
  return launch.getBuffers()[cast<BlockArgument>(oldArgument).getArgNumber()];
}

static int64_t getMostBytes(Value buffer) {
  return TypeSwitch<Operation *, int64_t>(buffer.getDefiningOp())
      .Case([](exec::AllocOp alloc) {
        return alloc.getBytes().getValue().getUpperBound();
      })
      .Case([](exec::ConstantOp constant) {
        ElementsAttr value = constant.getValue();
        return value.getNumElements() * getByteWidth(value.getElementType());
      })
      .Case<exec::InputOp, exec::OutputOp>([](auto op) {
        QTensorType type = op.getTensorType();
        Type element = op.getDtype().value_or(type.getElementType());
        return type.getNumElements().getUpperBound() *
               std::max<int64_t>(getByteWidth(element), 1);
      });
}

Value KernelRewriter::viewAs(Value buffer, Type storageType) {
  IndexBuilder &b = builder;
  unsigned position = llvm::find(buffers, buffer) - buffers.begin();
  if (position == buffers.size()) {
    buffers.push_back(buffer);
    body->insertArgument(
        position,
        hasStaticBuffers
            ? MemRefType::get({getMostBytes(buffer)}, b.getI8Type())
            : buffer.getType(),
        b.getLoc());
  }
  Value bytes = body->getArgument(position);
  Value count = b.div(b.createOrFold<memref::DimOp>(bytes, b.size(0)),
                      b.size(getByteWidth(storageType)));
  return memref::ViewOp::create(
      b, MemRefType::get({ShapedType::kDynamic}, storageType), bytes, b.size(0),
      count);
}

Operand KernelRewriter::pass(const Access &access) {
  return {viewAs(getPassed(access.buffer), access.storageType),
          access.elementType, access.offset, access.strides};
}

Value KernelRewriter::pass(ElementsAttr value) {
  OpBuilder scheduleBuilder(launch);
  return viewAs(
      exec::ConstantOp::create(scheduleBuilder, builder.getLoc(), value),
      value.getElementType());
}

LogicalResult KernelRewriter::run(const Target &target, Generator generate) {
  auto getConstant = [&](Value argument) {
    auto constant = getPassed(argument).getDefiningOp<exec::ConstantOp>();
    return constant ? constant.getValue() : ElementsAttr();
  };
  Block &tensorBody = kernel.front();
  for (exec::StoreOp store : tensorBody.getOps<exec::StoreOp>()) {
    FailureOr<LoopNest> nest = LoopNest::build(store, getConstant);
    if (failed(nest))
      return failure();
    nests.push_back(std::move(*nest));
  }
  generate(*this, target);
  func::ReturnOp::create(builder);

  launch.getBuffersMutable().assign(buffers);
  kernel.setType(builder.getFunctionType(body->getArgumentTypes(), {}));
  tensorBody.erase();
  return success();
}

/// Checks that `kernel` is as `qtensor-form-kernels` leaves one.
static LogicalResult verifyKernel(func::FuncOp kernel, exec::LaunchOp launch) {
  if (!kernel || !kernel.getBody().hasOneBlock() ||
      !llvm::equal(kernel.getArgumentTypes(), launch.getBuffers().getTypes()) ||
      kernel.getOps<exec::StoreOp>().empty())
    return launch.emitOpError("must be the only launch of a kernel that takes "
                              "its buffers, and stores tensors to them");
  return success();
}

LogicalResult KernelRewriter::rewriteAll(ModuleOp module, const Target &target,
                                         Generator generate) {
  exec::ScheduleOp schedule = exec::getSchedule(module);
  if (!schedule)
    return failure();
  SymbolTable kernels(module);
  SmallVector<SymbolAttr> symbols = schedule.getSymbols();
  for (exec::LaunchOp launch : schedule.getLaunches()) {
    auto kernel = kernels.lookup<func::FuncOp>(launch.getKernel());
    if (failed(verifyKernel(kernel, launch)) ||
        failed(KernelRewriter(kernel, launch, symbols, target.isCUDA())
                   .run(target, generate)))
      return failure();
  }
  schedule.walk([](exec::ConstantOp constant) {
    if (constant->use_empty())
      constant.erase();
  });
  return success();
}
