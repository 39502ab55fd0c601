//===- CTarget.cpp - C99, for any other chip ------------------------------===//

#include "MicroTarget.h"
#include "qtensor/Codegen/Targets/Micro/Passes.h"

#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Target/Cpp/CppEmitter.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns a bound that holds even without optimization, where each value has a
/// place of its own.
static int64_t boundFrame(emitc::FuncOp function) {
  constexpr int64_t kSlotBytes = 8, kSavedRegisters = 32;
  int64_t slots = kSavedRegisters + 2 * int64_t{function.getNumArguments()};
  function.walk([&](Operation *op) {
    slots += op->getNumResults() + op->getNumRegions();
  });
  return slots * kSlotBytes;
}

namespace {
class CTarget final : public MicroTarget {
public:
  CTarget()
      : MicroTarget({.name = "c",
                     .status = TargetStatus::Unproven,
                     .triple = {},
                     .processor = {},
                     .instructions = kMultiply,
                     .hasCacheSets = false},
                    {.sums = 4}) {}

  StringRef getExtension() const override { return ".c"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<emitc::EmitCDialect>();
  }

  void buildLowering(OpPassManager &pm) const override {
    pm.addPass(createConvertScheduleToFuncPass());
    pm.addPass(createCanonicalizerPass());
    pm.addPass(arith::createArithExpandOpsPass());
    pm.addPass(createCSEPass());
    pm.addPass(createConvertFirmwareToEmitCPass());
  }

  FailureOr<std::string> emitAssembly(ModuleOp module) const override {
    std::string text;
    llvm::raw_string_ostream os(text);
    if (failed(emitc::translateToCpp(module, os)))
      return failure();
    return text;
  }

  FailureOr<FirmwareCode> emitFirmware(ModuleOp module) const override {
    FailureOr<std::string> text = emitAssembly(module);
    if (failed(text))
      return failure();
    int64_t entry = 0, kernel = 0;
    for (auto function : module.getOps<emitc::FuncOp>()) {
      int64_t &most = function.isPrivate() ? kernel : entry;
      most = std::max(most, boundFrame(function));
    }
    return FirmwareCode{.contents = std::move(*text),
                        .stackBytes = entry + kernel};
  }
};
} // namespace

const Target *qtensor::getCTarget() {
  static const CTarget target;
  return &target;
}
