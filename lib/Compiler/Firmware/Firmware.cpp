//===- Firmware.cpp - From a model to an object or to C -------------------===//

#include "qtensor/Compiler/Firmware.h"

#include "../Steps.h"
#include "Budgets.h"
#include "SelfTest.h"
#include "qtensor/Codegen/FirmwareTarget.h"
#include "qtensor/Dialect/Exec/ExecOps.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Support/EntryFunction.h"
#include "qtensor/Support/FloatEnvironment.h"
#include "qtensor/Support/LinalgConventions.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

static bool isCName(StringRef name) {
  return !name.empty() && llvm::isAlpha(name.front()) &&
         llvm::all_of(name,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

static LogicalResult verifyCNames(ModuleOp module, StringRef model) {
  constexpr StringLiteral kRule =
      "' must be ASCII letters, digits and underscores, with a letter first";
  if (!isCName(model))
    return emitError(module.getLoc()) << "the name '" << model << kRule;
  for (func::FuncOp entry : llvm::drop_begin(module.getOps<func::FuncOp>())) {
    if (!isCName(entry.getName()))
      return emitError(entry.getLoc())
             << "the name of the entry '" << entry.getName() << kRule;
    if (llvm::is_contained({"run", "reset", "self_test"}, entry.getName()))
      return emitError(entry.getLoc())
             << "firmware has its own use for the name '" << entry.getName()
             << "'; choose another";
  }
  return success();
}

/// Returns where the model reads `argument`, past the ops that only decode it.
static Location findFirstLine(BlockArgument argument) {
  Value value = argument;
  while (value.getLoc() == argument.getLoc() && !value.use_empty() &&
         value.user_begin()->getNumResults() != 0)
    value = value.user_begin()->getResult(0);
  return value.getLoc();
}

/// Every dynamic size comes from an argument.
static LogicalResult verifyStaticSizes(ModuleOp module) {
  for (func::FuncOp entry : module.getOps<func::FuncOp>()) {
    for (BlockArgument argument : entry.getArguments()) {
      auto type = dyn_cast<QTensorType>(argument.getType());
      if (!type)
        return emitError(argument.getLoc(),
                         "firmware takes qtensor tensors, and no builtin ones");
      for (auto [index, axis] : llvm::enumerate(type.getAxes()))
        if (!axis.size.isStatic())
          return emitError(findFirstLine(argument))
                 << "firmware needs static sizes, but the axis "
                 << (axis.name ? "'" + axis.name.str() + "'"
                               : std::to_string(index))
                 << " of input " << argument.getArgNumber()
                 << " is dynamic; compile the model for one shape";
    }
  }
  return success();
}

/// Has `entry` return what each quantizer of an activation gives, in front of
/// its own results. The first output that is wrong is then the layer at fault.
static void tapQuantizers(func::FuncOp entry) {
  DenseSet<Value> varying(llvm::from_range, entry.getArguments());
  SmallVector<Value> taps;
  for (Operation &op : entry.front()) {
    if (llvm::none_of(op.getOperands(),
                      [&](Value own) { return varying.contains(own); }))
      continue;
    varying.insert_range(op.getResults());
    if (auto quantize = dyn_cast<QuantizeOp>(op);
        quantize && getGrid(quantize) != getGrid(quantize.getInput()))
      taps.push_back(quantize);
  }
  SmallVector<DictionaryAttr> attrs(taps.size(),
                                    DictionaryAttr::get(entry.getContext()));
  entry.getAllResultAttrs(attrs);
  entry.front().getTerminator()->insertOperands(0, taps);
  entry.removeResAttrsAttr();
  refreshSignature(entry);
  entry.setAllResultAttrs(attrs);
  entry->removeDiscardableAttr(kResultTreeAttrName);
}

/// Compiles one model, which is at the stage `Checked`.
static FailureOr<Firmware> compileChecked(ModuleOp module,
                                          const FirmwareTarget &target,
                                          const CompileOptions &options,
                                          const FirmwareOptions &firmware) {
  auto run = [&](StringRef name, function_ref<void(OpPassManager &)> build) {
    return runPasses(name, module, options, build);
  };
  module.setName(firmware.name);
  if (failed(run("Integers", [&](OpPassManager &pm) {
        buildIntegerConversion(pm, getFrontEnd(options));
      })))
    return failure();
  FailureOr<std::vector<EntryCodings>> entries = describeCodings(module);
  OwningOpRef<ModuleOp> reference = module.clone();
  if (failed(entries) || failed(run(target.name, [&](OpPassManager &pm) {
        buildLinalgConversion(pm);
        buildSchedule(pm, target);
        target.buildKernels(pm);
      })))
    return failure();

  LayerCosts costs(module);
  FirmwareInterface interface{firmware.name, target.name, std::move(*entries)};
  module.walk([&](exec::FailIfOp check) {
    interface.checks.push_back(check.getMessage().str());
  });
  if (failed(run("Lowering",
                 [&](OpPassManager &pm) { target.buildLowering(pm); })))
    return failure();
  TimingScope emitting = startTiming(options, "Emit code");
  FailureOr<FirmwareCode> code = target.emitFirmware(module);
  if (failed(code))
    return failure();
  interface.footprint = costs.footprint;
  interface.footprint.code =
      std::max<int64_t>(code->flashBytes - costs.footprint.weights, 0);
  interface.footprint.stack = code->stackBytes;
  if (failed(costs.check(interface, firmware)))
    return failure();

  Firmware result{{{firmware.name + ".h", writeHeader(interface)},
                   {firmware.name + target.getExtension().str(),
                    std::move(code->contents)}},
                  interface.footprint};
  if (!firmware.hasSelfTest)
    return result;
  FailureOr<std::string> test =
      writeSelfTest(*reference, interface, firmware.testInputs);
  if (failed(test))
    return failure();
  result.files.emplace_back(firmware.name + "_test.c", std::move(*test));
  return result;
}

FailureOr<Firmware> qtensor::compileFirmware(ModuleOp module,
                                             const CompileOptions &options,
                                             const FirmwareOptions &firmware) {
  DefaultFloatEnvironment environment;
  auto targets = getTargets(options, module.getLoc());
  if (failed(targets))
    return failure();
  if (!isForFirmware(options))
    return emitError(module.getLoc())
           << targets->front()->name << " is no target for firmware";
  const auto &target = static_cast<const FirmwareTarget &>(*targets->front());
  if (failed(lowerTo(module, Stage::Checked, options)) ||
      failed(verifyStaticSizes(module)) ||
      failed(verifyCNames(module, firmware.name)))
    return failure();

  OwningOpRef<ModuleOp> tapped =
      firmware.hasLayerVectors ? module.clone() : nullptr;
  FailureOr<Firmware> result =
      compileChecked(module, target, options, firmware);
  if (failed(result) || !tapped)
    return result;
  // It is for finding faults, and need not keep to the budgets.
  FirmwareOptions second{.name = firmware.name + "_layers",
                         .testInputs = firmware.testInputs};
  tapQuantizers(getEntryFunction(*tapped));
  FailureOr<Firmware> layers = compileChecked(*tapped, target, options, second);
  if (failed(layers))
    return failure();
  llvm::append_range(result->files, layers->files);
  return result;
}
