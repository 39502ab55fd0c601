//===- Target.cpp - Find and rank targets ---------------------------------===//

#include "qtensor/Codegen/Target.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

const MatrixInstruction *Target::findInstruction(StringRef instruction) const {
  const auto *found =
      std::ranges::find(instructions, instruction, &MatrixInstruction::name);
  return found == instructions.end() ? nullptr : found;
}

bool Target::isFasterThan(const Target &other) const {
  auto getRank = [](const Target &target) {
    double peak = 0;
    for (const MatrixInstruction &instruction : target.instructions)
      peak = std::max(peak, instruction.getProductsPerCycle());
    return std::tuple(!target.isFirmware(), target.isDevice(),
                      target.status != TargetStatus::Emulated, peak);
  };
  return getRank(*this) > getRank(other);
}

std::string Target::listNames() {
  SetVector<StringRef> families, names;
  for (const Target *target : getAll()) {
    if (target->status == TargetStatus::Proven)
      families.insert(target->getFamily());
    if (target->status != TargetStatus::Emulated)
      names.insert(target->name);
  }
  return llvm::join(families, ", ") + ", " + llvm::join(names, ", ");
}

llvm::Expected<SmallVector<const Target *>> Target::find(StringRef name) {
  SmallVector<const Target *> targets;
  for (const Target *target : llvm::reverse(getAll())) {
    bool isDefault =
        name == target->getFamily() && target->status == TargetStatus::Proven;
    if (name == target->name || (isDefault && target->runsOnHost()))
      return SmallVector<const Target *>{target};
    if (isDefault && target->isDevice())
      targets.push_back(target);
  }
  if (targets.empty())
    return llvm::createStringError("there is no target '" + name +
                                   "' to generate code for; choose from " +
                                   listNames());
  return targets;
}

llvm::Expected<const Target *> Target::findIn(StringRef family,
                                              StringRef name) {
  llvm::Expected<SmallVector<const Target *>> targets = find(name);
  if (!targets)
    return targets.takeError();
  const Target *target = targets->front();
  if (target->getFamily() != family)
    return llvm::createStringError(target->name + " is no " + family.upper() +
                                   " target");
  return target;
}

const Target *Target::lookUp(StringRef name, Location loc) {
  llvm::Expected<SmallVector<const Target *>> targets = find(name);
  if (targets)
    return targets->front();
  emitError(loc, toString(targets.takeError()));
  return nullptr;
}

const Target *Target::lookUp(StringRef name, StringRef family, Location loc) {
  llvm::Expected<const Target *> target = findIn(family, name);
  if (target)
    return *target;
  emitError(loc, toString(target.takeError()));
  return nullptr;
}
