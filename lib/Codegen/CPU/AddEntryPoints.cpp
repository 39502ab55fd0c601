//===- AddEntryPoints.cpp - The signature that the runtime calls ----------===//

#include "qtensor/Codegen/Passes.h"
#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_ADDCPUENTRYPOINTSPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

/// A memref of one axis is passed as two pointers, an offset, a size and a
/// stride.
constexpr int32_t kArgumentsPerBuffer = 5;

/// Renames `kernel`, and wraps it in a function of its old name.
static void addEntryPoint(LLVM::LLVMFuncOp kernel, int32_t numSymbols) {
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
  Type pointer = b.getType<LLVM::LLVMPointerType>(), i64 = b.getI64Type();
  auto entry = LLVM::LLVMFuncOp::create(
      b, kernel.getName(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(),
                                  {pointer, pointer, i64, i64}));
  entry.setNoUnwind(true);
  kernel.setName((kernel.getName() + "_body").str());
  kernel.setLinkage(LLVM::Linkage::Internal);
  kernel.setAlwaysInline(true);

  Block *body = entry.addEntryBlock(b);
  b.setInsertionPointToEnd(body);
  auto loadElement = [&](Type type, Value array, int32_t index) -> Value {
    return LLVM::LoadOp::create(
        b, type,
        LLVM::GEPOp::create(b, pointer, type, array,
                            ArrayRef<LLVM::GEPArg>{index}));
  };
  Value zero = LLVM::ConstantOp::create(b, i64, int64_t{0});
  Value one = LLVM::ConstantOp::create(b, i64, int64_t{1});
  // Kernels know their extents, and never ask a buffer for its size.
  Value size = LLVM::ConstantOp::create(b, i64, INT64_MAX);

  SmallVector<Value> arguments;
  int32_t numBuffers =
      (static_cast<int32_t>(kernel.getNumArguments()) - numSymbols - 2) /
      kArgumentsPerBuffer;
  for (int32_t index : llvm::seq(numBuffers)) {
    Value data = loadElement(pointer, body->getArgument(0), index);
    arguments.append({data, data, zero, size, one});
  }
  for (int32_t index : llvm::seq(numSymbols))
    arguments.push_back(loadElement(i64, body->getArgument(1), index));
  llvm::append_range(arguments, body->getArguments().take_back(2));
  LLVM::CallOp::create(b, kernel, arguments);
  LLVM::ReturnOp::create(b, ValueRange());
}

namespace {
struct AddCPUEntryPoints final
    : qtensor::impl::AddCPUEntryPointsPassBase<AddCPUEntryPoints> {
  void runOnOperation() override {
    SmallVector<exec::ScheduleOp> schedules =
        exec::getSchedules(getOperation());
    if (schedules.empty())
      return signalPassFailure();
    DenseMap<StringAttr, int32_t> numSymbols;
    for (exec::ScheduleOp schedule : schedules) {
      auto count = static_cast<int32_t>(schedule.getSymbols().size());
      for (exec::LaunchOp launch : schedule.getLaunches())
        numSymbols[launch.getKernelName()] = count;
    }
    for (LLVM::LLVMFuncOp kernel :
         llvm::to_vector(getOperation().getOps<LLVM::LLVMFuncOp>()))
      if (auto found = numSymbols.find(kernel.getSymNameAttr());
          found != numSymbols.end() && !kernel.isExternal())
        addEntryPoint(kernel, found->second);
  }
};
} // namespace
