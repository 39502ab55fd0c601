//===- Compiler.cpp - From a model to a .qtm file -------------------------===//

#include "qtensor/Compiler/Compiler.h"

#include "ModelLimits.h"
#include "ModelWriter.h"
#include "Steps.h"
#include "qtensor/Conversion/Passes.h"
#include "qtensor/Support/EntryFunction.h"
#include "qtensor/Support/FloatEnvironment.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

#include <malloc.h>

using namespace mlir;
using namespace mlir::qtensor;

std::unique_ptr<MLIRContext> qtensor::createContext() {
  DialectRegistry registry;
  registerDialects(registry);
  return std::make_unique<MLIRContext>(registry,
                                       MLIRContext::Threading::DISABLED);
}

llvm::MemoryBufferRef qtensor::skipByteOrderMark(llvm::MemoryBufferRef source) {
  StringRef contents = source.getBuffer();
  contents.consume_front("\xEF\xBB\xBF");
  return {contents, source.getBufferIdentifier()};
}

OwningOpRef<ModuleOp> qtensor::parseModel(llvm::MemoryBufferRef source,
                                          MLIRContext &context) {
  auto sources = std::make_shared<llvm::SourceMgr>();
  StringRef contents = skipByteOrderMark(source).getBuffer();
  if (!isBytecode(source) &&
      failed(verifyBrackets(contents, source.getBufferIdentifier(), context)))
    return nullptr;
  sources->AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(contents, source.getBufferIdentifier()),
      SMLoc());
  return parseSourceFile<ModuleOp>(sources, &context);
}

static void buildBackEnd(OpPassManager &pm, const Target &target) {
  buildSchedule(pm, target);
  target.buildKernels(pm);
}

static void buildLinalgToLLVM(OpPassManager &pm, const Target &target) {
  buildBackEnd(pm, target);
  target.buildLowering(pm);
}

/// Returns the first op of upstream's quant dialect, or null.
static Operation *findQuantOp(ModuleOp module) {
  Operation *found = nullptr;
  module.walk([&](Operation *op) {
    if (!found && isa_and_present<quant::QuantDialect>(op->getDialect()))
      found = op;
  });
  return found;
}

/// Makes each entry of `module` one function of qtensor or linalg ops.
static LogicalResult takeIn(ModuleOp module, const CompileOptions &options) {
  if (failed(runPasses(
          "Intake", module, options,
          [](OpPassManager &pm) { pm.addPass(createFlattenModelPass()); })) ||
      failed(verifyOpLimits(module)))
    return failure();
  if (!findQuantOp(module))
    return success();
  // This reads each element of a splat, so it comes after the limits.
  if (failed(runPasses("Raising", module, options, [](OpPassManager &pm) {
        pm.addPass(createConvertQuantToQTensorPass());
      })))
    return failure();
  // Upstream's folder would drop a pair of casts, and its rounding with it.
  if (Operation *left = findQuantOp(module))
    return left->emitOpError("cannot be compiled: convert-quant-to-qtensor has "
                             "no form for its type, or for the ops around it");
  return success();
}

LogicalResult qtensor::lowerTo(ModuleOp module, Stage stage,
                               const CompileOptions &options) {
  auto targets = getTargets(options, module.getLoc());
  if (failed(targets) || failed(takeIn(module, options)))
    return failure();
  return runPasses("Front end", module, options, [&](OpPassManager &pm) {
    buildFrontEnd(pm, stage, getFrontEnd(options));
    if (stage == Stage::Target)
      buildBackEnd(pm, *targets->front());
  });
}

FailureOr<std::vector<ReportRow>>
qtensor::describeModel(ModuleOp module, const CompileOptions &options,
                       ArrayRef<std::vector<int64_t>> inputShapes) {
  if (failed(takeIn(module, options)) ||
      failed(runPasses("Front end", module, options, [&](OpPassManager &pm) {
        buildFrontEnd(pm, Stage::Integer, getFrontEnd(options));
      })))
    return failure();
  std::vector<ReportRow> rows =
      buildReport(getEntryFunctions(module), inputShapes);
  if (options.targets.empty())
    return rows;
  auto targets = getTargets(options, module.getLoc());
  if (failed(targets) ||
      failed(runPasses("Plans", module, options, [&](OpPassManager &pm) {
        buildLinalgConversion(pm);
        buildSchedule(pm, *targets->front());
      })))
    return failure();
  addPlans(rows, module);
  return rows;
}

static LogicalResult lowerLinalgToLLVM(ModuleOp module, const Target &target,
                                       const CompileOptions &options) {
  return runPasses(target.name, module, options,
                   [&](OpPassManager &pm) { buildLinalgToLLVM(pm, target); });
}

/// A context keeps each blob until it is destroyed. This frees those that no op
/// within `roots` names.
static void freeOtherBlobs(ArrayRef<Operation *> roots) {
  DenseSet<StringRef> used;
  AttrTypeWalker walker;
  walker.addWalk([&](DenseResourceElementsAttr value) {
    used.insert(value.getRawHandle().getKey());
  });
  for (Operation *root : roots)
    root->walk([&](Operation *op) { walker.walk(op->getAttrDictionary()); });
  DialectResourceBlobManager &blobs =
      DenseResourceElementsHandle::getManagerInterface(
          roots.front()->getContext())
          .getBlobManager();
  SmallVector<StringRef> unused;
  blobs.getBlobMap([&](const auto &all) {
    llvm::copy_if(all.keys(), std::back_inserter(unused),
                  [&](StringRef name) { return !used.contains(name); });
  });
  for (StringRef name : unused)
    blobs.update(name, AsmResourceBlob());
  // The heap would keep the pages, and could not use them for the file.
  malloc_trim(0);
}

FailureOr<std::string> qtensor::compile(ModuleOp module,
                                        const CompileOptions &options) {
  DefaultFloatEnvironment environment;
  auto targets = getTargets(options, module.getLoc());
  if (failed(targets) || failed(lowerTo(module, Stage::Linalg, options)))
    return failure();
  if (options.ownsContext)
    freeOtherBlobs(module.getOperation());
  // All passes run first, since linking resets the command-line options.
  SmallVector<OwningOpRef<ModuleOp>> copies;
  for (const Target *target : *targets)
    if (failed(lowerLinalgToLLVM(*copies.emplace_back(module.clone()), *target,
                                 options)))
      return failure();
  TimingScope emitting = startTiming(options, "Emit machine code");
  SmallVector<CompiledVariant> variants;
  for (auto [target, copy] : llvm::zip_equal(*targets, copies)) {
    FailureOr<std::string> code = target->emitCode(*copy);
    if (failed(code))
      return failure();
    variants.push_back({target, target->getNeededFeatures(*copy),
                        exec::getSchedules(*copy), std::move(*code)});
  }
  if (options.ownsContext) {
    SmallVector<Operation *> schedules;
    for (const CompiledVariant &variant : variants)
      llvm::append_range(schedules, variant.schedules);
    freeOtherBlobs(schedules);
  }
  return writeModel(variants);
}

FailureOr<std::string>
qtensor::compileToAssembly(ModuleOp module, const CompileOptions &options) {
  auto targets = getTargets(options, module.getLoc());
  if (failed(targets) || failed(lowerTo(module, Stage::Linalg, options)) ||
      failed(lowerLinalgToLLVM(module, *targets->front(), options)))
    return failure();
  TimingScope emitting = startTiming(options, "Emit machine code");
  return targets->front()->emitAssembly(module);
}

FailureOr<std::string> qtensor::printReproducer(ModuleOp module,
                                                const CompileOptions &options) {
  auto targets = getTargets(options, module.getLoc());
  if (failed(targets))
    return failure();
  OpPassManager pm(ModuleOp::getOperationName());
  pm.addPass(createFlattenModelPass());
  if (findQuantOp(module))
    pm.addPass(createConvertQuantToQTensorPass());
  buildFrontEnd(pm, Stage::Linalg, getFrontEnd(options));
  buildLinalgToLLVM(pm, *targets->front());
  std::string pipeline, text;
  llvm::raw_string_ostream pipelineStream(pipeline), os(text);
  pm.printAsTextualPipeline(pipelineStream);

  AsmState state(module, OpPrintingFlags().enableDebugInfo());
  state.attachResourcePrinter("mlir_reproducer",
                              [&](Operation *, AsmResourceBuilder &builder) {
                                builder.buildString("pipeline", pipeline);
                                builder.buildBool("disable_threading", true);
                                builder.buildBool("verify_each", true);
                              });
  module->print(os, state);
  return text;
}
