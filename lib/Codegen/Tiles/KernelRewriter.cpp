//===- KernelRewriter.cpp - Give a kernel a body of loops -----------------===//

#include "KernelRewriter.h"

#include "../SerialLoop.h"
#include "../Subset/Subset.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qtensor/Support/Cancellation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

static DenseMap<Symbol, Value> addSymbols(Block *body, ArrayRef<Symbol> symbols,
                                          Location loc) {
  DenseMap<Symbol, Value> values;
  for (Symbol symbol : symbols)
    values[symbol] = body->addArgument(IndexType::get(loc.getContext()), loc);
  return values;
}

KernelRewriter::KernelRewriter(func::FuncOp kernel, exec::LaunchOp launch,
                               ArrayRef<Symbol> symbols, bool hasStaticBuffers)
    : kernel(kernel), launch(launch), hasStaticBuffers(hasStaticBuffers),
      body(kernel.addBlock()),
      builder(kernel.getLoc(), body,
              addSymbols(body, symbols, kernel.getLoc())) {}

Value KernelRewriter::addArgument() {
  return body->addArgument(builder.getIndexType(), builder.getLoc());
}

void KernelRewriter::defineBlock(exec::StoreOp store, ArrayRef<Symbol> taken) {
  auto addSymbol = [&](std::string name, int64_t bound) {
    while (llvm::any_of(taken,
                        [&](Symbol other) { return other.getName() == name; }))
      name += '_';
    return Size(Symbol::getChecked([&] { return builder.emitError(); },
                                   builder.getStringAttr(name),
                                   std::max<int64_t>(bound, 1)));
  };
  ArrayRef<int64_t> axes = store.getRowAxesAttr();
  for (int64_t axis : axes) {
    Size size = rowSizes.emplace_back(store.getView().getSizes()[axis]);
    block.push_back(
        {addSymbol("row" + std::to_string(block.size()), size.getUpperBound()),
         /*count=*/1});
  }
  if (block.empty())
    return;
  int64_t rows =
      std::min(*launch.getBlockRows(), rowSizes.back().getUpperBound());
  launch.setBlockRows(rows);
  block.back().count =
      rowSizes.back().divide(rows) ? rows : addSymbol("rows", rows);
}

Size KernelRewriter::countBlocks() const {
  if (rowSizes.empty())
    return 1;
  return getProduct(ArrayRef(rowSizes).drop_back()) *
         rowSizes.back().ceilDiv(block.back().count.getUpperBound());
}

void KernelRewriter::enterBlock(Value number) {
  IndexBuilder &b = builder;
  for (auto [size, range] : llvm::reverse(llvm::zip_equal(rowSizes, block))) {
    int64_t rows = range.count.getUpperBound();
    Value blocks = b.size(size.ceilDiv(rows));
    Value start = b.mul(b.rem(number, blocks), b.size(rows));
    b.define(range.start.asSymbol(), start);
    if (Symbol count = range.count.asSymbol())
      b.define(count, b.min(b.size(rows), b.sub(b.size(size), start)));
    number = b.div(number, blocks);
  }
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
        return op.getNumElements().getUpperBound() *
               getByteWidth(op.getDtype());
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
  Value memory;
  if (auto argument = dyn_cast_if_present<BlockArgument>(access.buffer)) {
    memory = viewAs(launch.getBuffers()[argument.getArgNumber()],
                    access.storageType);
  } else if (access.buffer) {
    int64_t offset = scratchOffsets.at(access.buffer);
    auto type =
        cast<MemRefType>(scratch.getType())
            .clone({(scratchBytes - offset) / getByteWidth(access.storageType)},
                   access.storageType);
    memory = memref::ViewOp::create(builder, type, scratch,
                                    builder.size(offset), ValueRange());
  }
  return {memory, access.elementType, access.offset, access.strides};
}

Value KernelRewriter::pass(ElementsAttr value) {
  OpBuilder scheduleBuilder(launch);
  return viewAs(
      exec::ConstantOp::create(scheduleBuilder, builder.getLoc(), value),
      value.getElementType());
}

LogicalResult KernelRewriter::run(const Target &target,
                                  ArrayRef<Symbol> symbols,
                                  Generator generate) {
  Block &tensorBody = kernel.front();
  if (worksByRows())
    defineBlock(*tensorBody.getOps<exec::StoreOp>().begin(), symbols);
  for (exec::ScratchOp buffer : tensorBody.getOps<exec::ScratchOp>()) {
    scratchOffsets[buffer] = scratchBytes;
    scratchBytes +=
        llvm::divideCeilSigned(buffer.getBytes(), kScratchAlignment) *
        kScratchAlignment;
  }
  for (exec::StoreOp store : tensorBody.getOps<exec::StoreOp>()) {
    if (getSerialLoop())
      break;
    FailureOr<LoopNest> nest =
        LoopNest::build(store, launch.getBuffers(), block);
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

scf::ForOp qtensor::findSerialLoop(func::FuncOp kernel) {
  auto loops = kernel.front().getOps<scf::ForOp>();
  return loops.empty() ? nullptr : *loops.begin();
}

/// Checks that `loop` is all that its kernel does.
static LogicalResult verifySerialKernel(scf::ForOp loop,
                                        exec::LaunchOp launch) {
  if (failed(verifySerialLoop(loop)))
    return failure();
  auto isGiven = [](Value value) {
    return isa_and_present<exec::LoadOp, exec::SizeOp>(value.getDefiningOp()) ||
           (value.getType().isIntOrIndexOrFloat() &&
            matchPattern(value, m_Constant()));
  };
  auto stores = loop->getBlock()->getOps<exec::StoreOp>();
  if (launch.getBlockRows() || !llvm::hasSingleElement(stores) ||
      !loop->hasOneUse() || *loop->user_begin() != *stores.begin() ||
      !llvm::all_of(getCapturedValues(loop), isGiven))
    return loop.emitOpError("must compute the one store of its kernel, from "
                            "loads, sizes and constants");
  return success();
}

LogicalResult qtensor::verifyKernel(func::FuncOp kernel,
                                    exec::LaunchOp launch) {
  if (!kernel || !kernel.getBody().hasOneBlock() ||
      !llvm::equal(kernel.getArgumentTypes(), launch.getBuffers().getTypes()) ||
      kernel.getOps<exec::StoreOp>().empty())
    return launch.emitOpError("must be the only launch of a kernel that takes "
                              "its buffers, and stores tensors to them");
  auto byRows = [&](exec::StoreOp store) {
    return store.getRowAxes().has_value() == launch.getBlockRows().has_value();
  };
  if (!llvm::all_of(kernel.getOps<exec::StoreOp>(), byRows) ||
      (!launch.getBlockRows() && !kernel.getOps<exec::ScratchOp>().empty()))
    return launch.emitOpError("must have block_rows if its kernel has row_axes "
                              "or scratch, and only then");
  scf::ForOp loop = findSerialLoop(kernel);
  return loop ? verifySerialKernel(loop, launch) : success();
}

LogicalResult KernelRewriter::rewriteAll(ModuleOp module, const Target &target,
                                         Generator generate) {
  exec::ScheduleOp schedule = exec::getSchedule(module);
  if (!schedule)
    return failure();
  SymbolTable kernels(module);
  SmallVector<Symbol> symbols = schedule.getSymbols();
  // Gathers come last, so that they can read what other kernels have packed.
  SmallVector<exec::LaunchOp> launches = schedule.getLaunches();
  std::ranges::stable_partition(launches, [&](exec::LaunchOp launch) {
    auto stop = [](tensor::ExtractOp) { return WalkResult::interrupt(); };
    return !kernels.lookup(launch.getKernel())->walk(stop).wasInterrupted();
  });
  for (exec::LaunchOp launch : launches) {
    auto kernel = kernels.lookup<func::FuncOp>(launch.getKernel());
    if (isCancelled(module.getContext()) ||
        failed(verifyKernel(kernel, launch)) ||
        failed(KernelRewriter(kernel, launch, symbols, target.isCUDA())
                   .run(target, symbols, generate)))
      return failure();
  }
  schedule.walk([](exec::ConstantOp constant) {
    if (constant->use_empty())
      constant.erase();
  });
  return success();
}
