//===- Steps.cpp - What the ways to compile share -------------------------===//

#include "Steps.h"

#include "qtensor/Support/Cancellation.h"
#include "qtensor/Support/FloatEnvironment.h"

using namespace mlir;
using namespace mlir::qtensor;

bool qtensor::isForFirmware(const CompileOptions &options) {
  return llvm::any_of(Target::getAll(), [&](const Target *target) {
    return target->isFirmware() &&
           llvm::is_contained(options.targets, target->name);
  });
}

FrontEndOptions qtensor::getFrontEnd(const CompileOptions &options) {
  FrontEndOptions frontEnd = options.frontEnd;
  frontEnd.codes |= isForFirmware(options);
  return frontEnd;
}

FailureOr<SmallVector<const Target *>>
qtensor::getTargets(const CompileOptions &options, Location loc) {
  SmallVector<const Target *> targets;
  for (const std::string &name : options.targets) {
    llvm::Expected<SmallVector<const Target *>> named = Target::find(name);
    if (!named)
      return emitError(loc, toString(named.takeError()));
    llvm::copy_if(*named, std::back_inserter(targets),
                  [&](const Target *target) {
                    return !llvm::is_contained(targets, target);
                  });
  }
  if (targets.empty())
    return emitError(loc, "there must be at least one target");
  if (targets.size() > 1 && isForFirmware(options))
    return emitError(loc, "firmware is for one target, and cannot have others");
  llvm::stable_sort(targets, [](const Target *lhs, const Target *rhs) {
    return lhs->isFasterThan(*rhs);
  });
  return targets;
}

TimingScope qtensor::startTiming(const CompileOptions &options,
                                 StringRef name) {
  return options.timing ? options.timing->nest(name) : TimingScope();
}

LogicalResult qtensor::runPasses(StringRef name, ModuleOp module,
                                 const CompileOptions &options,
                                 function_ref<void(OpPassManager &)> build) {
  DefaultFloatEnvironment environment;
  TimingScope timing = startTiming(options, name);
  PassManager pm(module.getContext());
  build(pm);
  if (options.instrument)
    options.instrument(pm);
  pm.enableTiming(timing);
  // A pass that is skipped does not fail.
  return failure(failed(pm.run(module)) || isCancelled(module.getContext()));
}
