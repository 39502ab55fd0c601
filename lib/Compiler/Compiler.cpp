//===- Compiler.cpp - From a model to a .qtm file -------------------------===//

#include "qtensor/Compiler/Compiler.h"

#include "ModelLimits.h"
#include "ModelWriter.h"
#include "qtensor/Codegen/CPU/MachineCode.h"
#include "qtensor/Codegen/CUDA/PTX.h"
#include "qtensor/Support/Cancellation.h"
#include "qtensor/Support/EntryFunction.h"
#include "qtensor/Support/FloatEnvironment.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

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
  llvm::SourceMgr sources;
  StringRef contents = skipByteOrderMark(source).getBuffer();
  if (!isBytecode(source) &&
      failed(verifyBrackets(contents, source.getBufferIdentifier(), context)))
    return nullptr;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(contents, source.getBufferIdentifier()),
      SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  return module && getEntryFunction(*module) ? std::move(module) : nullptr;
}

/// Returns the distinct targets in `options`, the best first.
static FailureOr<SmallVector<const Target *>>
getTargets(const CompileOptions &options, Location loc) {
  SmallVector<const Target *> targets;
  for (const std::string &name : options.targets) {
    SmallVector<const Target *> named = Target::lookUpAll(name, loc);
    if (named.empty())
      return failure();
    llvm::copy_if(named, std::back_inserter(targets),
                  [&](const Target *target) {
                    return !llvm::is_contained(targets, target);
                  });
  }
  if (targets.empty())
    return emitError(loc, "there must be at least one target");
  std::ranges::stable_sort(targets, std::greater<>(), [](const Target *target) {
    return std::pair(target->chip, target->features.size());
  });
  return targets;
}

static void buildBackEnd(OpPassManager &pm, const Target &target) {
  (target.isCUDA() ? buildCUDABackEnd : buildCPUBackEnd)(pm, target.name);
}

static LogicalResult runPasses(PassManager &pm, ModuleOp module) {
  // A pass that is skipped does not fail.
  return failure(failed(pm.run(module)) || isCancelled(module.getContext()));
}

LogicalResult qtensor::lowerTo(ModuleOp module, Stage stage,
                               const CompileOptions &options) {
  if (!getEntryFunction(module) || failed(verifyOpLimits(module)))
    return failure();
  DefaultFloatEnvironment environment;
  PassManager pm(module.getContext());
  buildFrontEnd(pm, stage, options.frontEnd);
  if (stage == Stage::Target) {
    auto targets = getTargets(options, module.getLoc());
    if (failed(targets))
      return failure();
    buildBackEnd(pm, *targets->front());
  }
  return runPasses(pm, module);
}

static LogicalResult lowerLinalgToLLVM(ModuleOp module, const Target &target) {
  PassManager pm(module.getContext());
  buildBackEnd(pm, target);
  if (target.isCUDA())
    buildCUDALowering(pm);
  else
    buildCPULowering(pm, target.name);
  return runPasses(pm, module);
}

FailureOr<std::string> qtensor::compile(ModuleOp module,
                                        const CompileOptions &options) {
  DefaultFloatEnvironment environment;
  auto targets = getTargets(options, module.getLoc());
  if (failed(targets) || failed(lowerTo(module, Stage::Linalg, options)))
    return failure();
  SmallVector<OwningOpRef<ModuleOp>> copies;
  SmallVector<CompiledVariant> variants;
  for (const Target *target : *targets) {
    ModuleOp copy = *copies.emplace_back(module.clone());
    if (failed(lowerLinalgToLLVM(copy, *target)))
      return failure();
    FailureOr<std::string> code =
        (target->isCUDA() ? emitPTX : emitSharedLibrary)(copy, *target);
    if (failed(code))
      return failure();
    variants.push_back({target, exec::getSchedule(copy), std::move(*code)});
  }
  return writeModel(variants);
}

FailureOr<std::string>
qtensor::compileToAssembly(ModuleOp module, const CompileOptions &options) {
  auto targets = getTargets(options, module.getLoc());
  if (failed(targets) || failed(lowerTo(module, Stage::Linalg, options)) ||
      failed(lowerLinalgToLLVM(module, *targets->front())))
    return failure();
  const Target &best = *targets->front();
  return (best.isCUDA() ? emitPTX : emitAssembly)(module, best);
}
