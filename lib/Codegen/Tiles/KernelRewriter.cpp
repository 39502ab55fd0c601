//===- KernelRewriter.cpp - Give a kernel a body of loops -----------------===//

#include "KernelRewriter.h"

#include "qtensor/Support/Cancellation.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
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
                               KernelLoops loops, ArrayRef<Symbol> symbols,
                               bool hasStaticBuffers, PackedTables &tables)
    : kernel(kernel), launch(launch), loops(std::move(loops)),
      hasStaticBuffers(hasStaticBuffers), tables(tables),
      body(kernel.addBlock()),
      builder(kernel.getLoc(), body,
              addSymbols(body, symbols, kernel.getLoc())) {}

Value KernelRewriter::addArgument() {
  return body->addArgument(builder.getIndexType(), builder.getLoc());
}

Value KernelRewriter::allocate(int64_t count, Type type) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(body);
  return memref::AllocaOp::create(builder, MemRefType::get({count}, type),
                                  builder.getI64IntegerAttr(kScratchAlignment));
}

const ContractionPlan *KernelRewriter::getPlan(const LoopNest &nest) const {
  auto found = plans.find(nest.store);
  return found == plans.end() ? nullptr : &found->second;
}

Size KernelRewriter::countBlocks() const {
  if (loops.rowSizes.empty())
    return 1;
  return getProduct(ArrayRef(loops.rowSizes).drop_back()) *
         loops.rowSizes.back().ceilDiv(
             loops.block.back().count.getUpperBound());
}

void KernelRewriter::enterBlock(Value number) {
  IndexBuilder &b = builder;
  for (auto [size, range] :
       llvm::reverse(llvm::zip_equal(loops.rowSizes, loops.block))) {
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
      .Case([](exec::StateOp state) {
        return state.getSpan() * getByteWidth(state.getDtype());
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

Operand KernelRewriter::pass(const PackedConstant &packed) {
  return {pass(packed.values.toAttr()), packed.values.getElementType(),
          /*offset=*/{}, packed.strides,
          packed.blockStride ? std::optional(packed.blockStride)
                             : std::nullopt};
}

std::optional<Operand> KernelRewriter::passPackedTable(const Access &access) {
  const PackedTable *table = tables.find(access);
  if (!table)
    return std::nullopt;
  Operand operand{pass(table->packed), access.elementType, access.offset,
                  access.strides};
  operand.table = table;
  return operand;
}

LogicalResult KernelRewriter::run(const Target &target, Generator generate) {
  Block &tensorBody = kernel.front();
  for (exec::ScratchOp buffer : tensorBody.getOps<exec::ScratchOp>()) {
    scratchOffsets[buffer] = scratchBytes;
    scratchBytes +=
        llvm::divideCeilSigned(buffer.getBytes(), kScratchAlignment) *
        kScratchAlignment;
  }
  for (LoopNest &nest : loops.nests) {
    if (exec::PlanAttr attr = nest.store.getPlanAttr()) {
      FailureOr<ContractionPlan> plan =
          ContractionPlan::fromAttr(attr, nest, target);
      if (failed(plan))
        return failure();
      plans[nest.store] = std::move(*plan);
    }
  }
  generate(*this);
  func::ReturnOp::create(builder);

  launch.getBuffersMutable().assign(buffers);
  kernel.setType(builder.getFunctionType(body->getArgumentTypes(), {}));
  tensorBody.erase();
  return success();
}

LogicalResult KernelRewriter::rewriteAll(ModuleOp module, const Target &target,
                                         bool hasStaticBuffers,
                                         Generator generate) {
  SmallVector<exec::ScheduleOp> schedules = exec::getSchedules(module);
  if (schedules.empty())
    return failure();
  SymbolTable kernels(module);
  SmallVector<exec::LaunchOp> launches;
  DenseMap<Operation *, SmallVector<Symbol>> symbolsOfSchedules;
  for (exec::ScheduleOp schedule : schedules) {
    launches.append(schedule.getLaunches());
    symbolsOfSchedules[schedule] = schedule.getSymbols();
  }
  // Gathers come last, so that they can read what other kernels have packed.
  std::ranges::stable_partition(launches, [&](exec::LaunchOp launch) {
    auto stop = [](tensor::ExtractOp) { return WalkResult::interrupt(); };
    Operation *kernel = kernels.lookup(launch.getKernelName());
    return !kernel || !kernel->walk(stop).wasInterrupted();
  });
  PackedTables tables;
  for (exec::LaunchOp launch : launches) {
    auto kernel = kernels.lookup<func::FuncOp>(launch.getKernelName());
    ArrayRef<Symbol> symbols =
        symbolsOfSchedules[launch->getParentOfType<exec::ScheduleOp>()];
    FailureOr<KernelLoops> loops = KernelLoops::build(kernel, launch, symbols);
    if (failed(loops) || isCancelled(module.getContext()) ||
        failed(KernelRewriter(kernel, launch, std::move(*loops), symbols,
                              hasStaticBuffers, tables)
                   .run(target, generate)))
      return failure();
  }
  for (exec::ScheduleOp schedule : schedules)
    schedule.walk([](exec::ConstantOp constant) {
      if (constant->use_empty())
        constant.erase();
    });
  return success();
}
