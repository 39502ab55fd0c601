//===- Targets.cpp - The list of all targets ------------------------------===//

#include "Targets.h"

#include "qtensor/Codegen/Targets/CUDA/Passes.h"
#include "qtensor/Codegen/Targets/Micro/Passes.h"

using namespace mlir;
using namespace mlir::qtensor;

ArrayRef<const Target *> Target::getAll() {
  static const SmallVector<const Target *> targets = [] {
    SmallVector<const Target *> all = getX86Targets();
    all.append(getArmTargets());
    all.append(getCUDATargets());
    all.append(getMicroTargets());
    llvm::stable_sort(all, [](const Target *lhs, const Target *rhs) {
      return rhs->isFasterThan(*lhs);
    });
    return all;
  }();
  return targets;
}

void qtensor::registerTargetDialects(DialectRegistry &registry) {
  for (const Target *target : Target::getAll())
    target->getDependentDialects(registry);
}

void qtensor::registerTargetPasses() {
  registerCUDAPasses();
  registerMicroPasses();
}
