//===- ScheduleToFunc.cpp - Make each schedule a function -----------------===//

#include "../../Tiles/IndexBuilder.h"
#include "qtensor/Codegen/Targets/Micro/Passes.h"
#include "qtensor/Dialect/Exec/ExecOps.h"
#include "qtensor/Support/LinalgConventions.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_CONVERTSCHEDULETOFUNCPASS
#include "qtensor/Codegen/Targets/Micro/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
class ScheduleConverter {
public:
  ScheduleConverter(ModuleOp module, int64_t arenaBytes)
      : module(module), symbols(module),
        b(module.getLoc(), module.getBody(), DenseMap<Symbol, Value>()),
        arenaType(MemRefType::get({arenaBytes}, b.getI8Type())) {}

  LogicalResult convert(exec::ScheduleOp schedule, StringRef suffix);
  LogicalResult emitReset(ArrayRef<exec::ScheduleOp> schedules);

private:
  /// Starts a function that takes the arena, and then `others`.
  func::FuncOp startFunction(StringRef suffix, ArrayRef<Type> others,
                             TypeRange results);
  Value emitGlobal(const TypedArray &values);
  Value emitBuffer(Value buffer, MemRefType type);
  Value emitIsAnySet(Value flags, int64_t count);
  void emitLaunch(exec::LaunchOp launch);
  void emitLoop(exec::LoopOp loop);
  void emitCheck(exec::FailIfOp check);
  void emitBlock(Block &block);

  ModuleOp module;
  SymbolTable symbols;
  IndexBuilder b;
  MemRefType arenaType;
  DenseMap<std::pair<Type, StringRef>, memref::GlobalOp> globals;
  /// Keeps the bytes of those keys alive.
  SmallVector<TypedArray, 0> contents;

  Value arena;
  IRMapping arguments;
  /// Null until the first check.
  Value status;
  int64_t numChecks = 0;
};
} // namespace

/// Returns the signless type in which kernels see `dtype`.
static MemRefType getFlatType(int64_t count, Type dtype) {
  return MemRefType::get(
      {count}, IntegerType::get(dtype.getContext(), 8 * getByteWidth(dtype)));
}

func::FuncOp ScheduleConverter::startFunction(StringRef suffix,
                                              ArrayRef<Type> others,
                                              TypeRange results) {
  std::string name = (module.getName().value_or("model") + "_" + suffix).str();
  if (symbols.lookup(name)) {
    emitError(b.getLoc()) << "two functions would be called '" << name << "'";
    return nullptr;
  }
  SmallVector<Type> types{arenaType};
  llvm::append_range(types, others);
  b.setInsertionPointToEnd(module.getBody());
  auto function =
      func::FuncOp::create(b, name, b.getFunctionType(types, results));
  symbols.insert(function);
  b.setInsertionPointToStart(function.addEntryBlock());
  arena = function.getArgument(0);
  return function;
}

Value ScheduleConverter::emitGlobal(const TypedArray &values) {
  MemRefType type = getFlatType(values.size(), values.getElementType());
  contents.push_back(values);
  memref::GlobalOp &global = globals[{
      type, StringRef(values.getBytes().data(), values.getBytes().size())}];
  if (!global) {
    auto atStart = OpBuilder::atBlockBegin(module.getBody());
    global = memref::GlobalOp::create(
        atStart, b.getLoc(), "constant_" + std::to_string(globals.size() - 1),
        b.getStringAttr("private"), type,
        values.reshape(values.size()).bitcast(type.getElementType()).toAttr(),
        /*constant=*/true,
        b.getI64IntegerAttr(
            std::max<int64_t>(4, getByteWidth(type.getElementType()))));
  }
  return memref::GetGlobalOp::create(b, type, global.getSymName());
}

Value ScheduleConverter::emitBuffer(Value buffer, MemRefType type) {
  return TypeSwitch<Operation *, Value>(buffer.getDefiningOp())
      .Case<exec::AllocOp, exec::StateOp>([&](auto op) {
        return memref::ViewOp::create(b, type, arena, b.size(*op.getOffset()),
                                      ValueRange());
      })
      .Case([&](exec::ConstantOp op) {
        return emitGlobal(TypedArray::fromAttr(op.getValue()));
      })
      .Default([&](Operation *) { return arguments.lookup(buffer); });
}

void ScheduleConverter::emitLaunch(exec::LaunchOp launch) {
  auto kernel = symbols.lookup<func::FuncOp>(launch.getKernelName());
  auto call = [&] {
    SmallVector<Value> operands;
    for (auto [buffer, type] :
         llvm::zip_equal(launch.getBuffers(), kernel.getArgumentTypes()))
      operands.push_back(emitBuffer(buffer, cast<MemRefType>(type)));
    func::CallOp::create(b, kernel, operands);
  };
  if (!status || !launch.getOverwrites())
    return call();
  Value zero = b.create<arith::ConstantIntOp>(0, 32);
  b.when(arith::CmpIOp::create(b, arith::CmpIPredicate::eq, status, zero),
         call);
}

Value ScheduleConverter::emitIsAnySet(Value flags, int64_t count) {
  Value bytes = emitBuffer(flags, getFlatType(count, b.getI8Type()));
  Value zero = b.create<arith::ConstantIntOp>(0, 8);
  SmallVector<Value> any =
      b.loop(b.size(0), b.size(count), zero, [&](Value index, ValueRange own) {
        return SmallVector<Value>{arith::OrIOp::create(
            b, own.front(), memref::LoadOp::create(b, bytes, index))};
      });
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, any.front(), zero);
}

void ScheduleConverter::emitLoop(exec::LoopOp loop) {
  auto repeat = scf::WhileOp::create(b, TypeRange(), ValueRange());
  b.createBlock(&repeat.getBefore());
  scf::ConditionOp::create(b, emitIsAnySet(loop.getFlag(), 1), ValueRange());
  b.createBlock(&repeat.getAfter());
  emitBlock(*loop.getBody());
  scf::YieldOp::create(b);
  b.setInsertionPointAfter(repeat);
}

void ScheduleConverter::emitCheck(exec::FailIfOp check) {
  auto flags = check.getFlags().getDefiningOp<exec::AllocOp>();
  Value hasFailed =
      emitIsAnySet(flags, flags.getBytes().getValue().getStatic());
  Value zero = b.create<arith::ConstantIntOp>(0, 32);
  Value own = b.select(hasFailed,
                       b.create<arith::ConstantIntOp>(++numChecks, 32), zero);
  status = status ? b.select(arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                                   status, zero),
                             own, status)
                  : own;
}

void ScheduleConverter::emitBlock(Block &block) {
  for (Operation &op : block) {
    b.setLoc(op.getLoc());
    TypeSwitch<Operation *>(&op)
        .Case([&](exec::LaunchOp launch) { emitLaunch(launch); })
        .Case([&](exec::LoopOp loop) { emitLoop(loop); })
        .Case([&](exec::FailIfOp check) { emitCheck(check); });
  }
}

LogicalResult ScheduleConverter::convert(exec::ScheduleOp schedule,
                                         StringRef suffix) {
  SmallVector<Value> buffers;
  SmallVector<Type> types;
  SmallVector<DictionaryAttr> attrs{b.getDictionaryAttr({})};
  auto declare = [&](auto op, bool isInput) {
    buffers.push_back(op);
    types.push_back(
        getFlatType(op.getNumElements().getStatic(), op.getDtype()));
    NamedAttrList own;
    if (isInput)
      own.set(LLVM::LLVMDialect::getReadonlyAttrName(), b.getUnitAttr());
    if (op.getDtype() != getElementTypeOrSelf(types.back()))
      own.set(kDtypeAttrName, op.getDtypeAttr());
    attrs.push_back(own.getDictionary(b.getContext()));
  };
  for (exec::InputOp input : schedule.getOps<exec::InputOp>())
    declare(input, /*isInput=*/true);
  for (exec::OutputOp output : schedule.getOps<exec::OutputOp>())
    declare(output, /*isInput=*/false);

  b.setLoc(schedule.getLoc());
  func::FuncOp function = startFunction(suffix, types, b.getI32Type());
  if (!function)
    return failure();
  function.setAllArgAttrs(attrs);
  arguments.map(buffers, function.getArguments().drop_front());
  status = nullptr;
  emitBlock(*schedule.getBody());
  func::ReturnOp::create(b, status ? status
                                   : b.create<arith::ConstantIntOp>(0, 32));
  return success();
}

/// Returns the first value of `state`, as it lies in memory.
static TypedArray layOutInitialValue(exec::StateOp state, Type element) {
  TypedArray laidOut(state.getSpan(), element);
  if (!state.getInitial())
    return laidOut;
  TypedArray given = TypedArray::fromAttr(*state.getInitial()).bitcast(element);
  SmallVector<int64_t> sources(laidOut.size(), TypedArray::kZero);
  int64_t next = 0;
  forEachIndex(given.getShape(), [&](ArrayRef<int64_t> index) {
    sources[linearize(index, state.getStrides())] = next++;
  });
  laidOut.copyFrom(0, given, sources);
  return laidOut;
}

LogicalResult
ScheduleConverter::emitReset(ArrayRef<exec::ScheduleOp> schedules) {
  if (!startFunction("reset", {}, {}))
    return failure();
  DenseSet<StringAttr> done;
  for (exec::ScheduleOp schedule : schedules) {
    for (exec::StateOp state : schedule.getOps<exec::StateOp>()) {
      if (!done.insert(state.getStateAttr()).second)
        continue;
      MemRefType type = getFlatType(state.getSpan(), state.getDtype());
      TypedArray first = TypedArray::fromAttr(
          layOutInitialValue(state, type.getElementType()).toAttr());
      auto [least, greatest] = first.getBounds();
      Value memory = emitBuffer(state, type);
      Value source = least == greatest ? Value() : emitGlobal(first);
      b.loop(b.size(0), b.size(first.size()), [&](Value index) {
        Value code =
            source ? memref::LoadOp::create(b, source, index).getResult()
                   : b.create<arith::ConstantIntOp>(
                         type.getElementType(), static_cast<int64_t>(least));
        memref::StoreOp::create(b, code, memory, index);
      });
    }
  }
  func::ReturnOp::create(b);
  return success();
}

/// Checks that the passes in front of this one have run.
static LogicalResult verifyReadyForCalls(ModuleOp module) {
  SymbolTable kernels(module);
  WalkResult walked = module.walk([&](Operation *op) -> WalkResult {
    bool isReady =
        TypeSwitch<Operation *, bool>(op)
            .Case([](exec::ScheduleOp own) {
              return own.getArenaBytes() && own.getSymbols().empty();
            })
            .Case<exec::AllocOp, exec::StateOp>(
                [](auto own) { return own->use_empty() || own.getOffset(); })
            .Case([&](exec::LaunchOp own) {
              auto kernel = kernels.lookup<func::FuncOp>(own.getKernelName());
              return kernel &&
                     kernel.getNumArguments() == own.getBuffers().size() &&
                     llvm::all_of(kernel.getArgumentTypes(), [](Type type) {
                       auto buffer = dyn_cast<MemRefType>(type);
                       return buffer && buffer.hasStaticShape();
                     });
            })
            .Default([](Operation *) { return true; });
    if (isReady)
      return WalkResult::advance();
    return op->emitOpError("needs qtensor-plan-static-arena and "
                           "qtensor-generate-micro-kernels first");
  });
  return failure(walked.wasInterrupted());
}

namespace {
struct ConvertScheduleToFunc final
    : qtensor::impl::ConvertScheduleToFuncPassBase<ConvertScheduleToFunc> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<exec::ScheduleOp> schedules = exec::getSchedules(module);
    if (schedules.empty() || failed(verifyReadyForCalls(module)))
      return signalPassFailure();
    ScheduleConverter converter(module, *schedules.front().getArenaBytes());
    if (failed(converter.emitReset(schedules)))
      return signalPassFailure();
    for (auto [index, schedule] : llvm::enumerate(schedules))
      if (failed(converter.convert(
              schedule, index == 0 ? "run" : schedule.getEntry().value_or(""))))
        return signalPassFailure();
    for (exec::ScheduleOp schedule : schedules)
      schedule.erase();
  }
};
} // namespace
