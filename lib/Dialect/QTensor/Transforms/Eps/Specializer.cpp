//===- Specializer.cpp - Grids that pass through calls --------------------===//

#include "Specializer.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::qtensor;

static bool isOpenType(Type type) {
  auto tensor = dyn_cast<QTensorType>(type);
  return tensor && !tensor.getGrid().isInferred;
}

Specializer::Specializer(ArrayRef<func::FuncOp> functions,
                         const FunctionUses &uses) {
  for (func::FuncOp function : functions)
    if (uses.isUsed(function) &&
        llvm::any_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                              function.getResultTypes()),
                     isOpenType))
      generics[function].original = function.clone();
}

void Specializer::specialize(func::CallOp call,
                             function_ref<void(func::FuncOp)> infer) {
  // Each level takes a few frames of the stack.
  constexpr int kMaxDepth = 64;
  if (generics.empty() || depth == kMaxDepth)
    return;
  Operation *callee =
      tables.lookupNearestSymbolFrom(call, call.getCalleeAttr());
  auto *found = generics.find(origins.lookup_or(callee, callee));
  if (found == generics.end() || found->second.isBeingCopied)
    return;
  auto &[function, generic] = *found;

  SmallVector<Type> types(generic.original->getArgumentTypes());
  for (auto [type, operand] : llvm::zip_equal(types, call.getOperands())) {
    if (!isOpenType(type))
      continue;
    setGrid(operand, applyEpsLaw(operand.getDefiningOp()));
    type = operand.getType();
  }
  auto key = FunctionType::get(call.getContext(), types,
                               generic.original->getResultTypes());
  func::FuncOp copy = generic.copies.lookup(key);
  if (!copy) {
    copy = generic.copies[key] = generic.original->clone();
    origins[copy] = function;
    copy.setPrivate();
    copy.setType(key);
    tables.getSymbolTable(function->getParentOp())
        .insert(copy, function->getIterator());
    llvm::SaveAndRestore copying(generic.isBeingCopied, true);
    llvm::SaveAndRestore deeper(depth, depth + 1);
    infer(copy);
  }
  call.setCallee(copy.getSymName());
  for (auto [result, type] :
       llvm::zip_equal(call.getResults(), copy.getResultTypes()))
    result.setType(type);
}

void Specializer::eraseUnused(Operation *root) {
  SmallVector<func::FuncOp> candidates;
  for (auto &[function, generic] : generics) {
    llvm::append_range(candidates, llvm::make_second_range(generic.copies));
    if (!generic.copies.empty() && generic.original->isPrivate())
      candidates.push_back(cast<func::FuncOp>(function));
  }
  DenseSet<Operation *> erased;
  for (size_t before = 0; before != candidates.size();) {
    before = candidates.size();
    FunctionUses uses(root);
    llvm::erase_if(candidates, [&](func::FuncOp function) {
      if (uses.isUsed(function))
        return false;
      erased.insert(function);
      tables.getSymbolTable(function->getParentOp()).erase(function);
      return true;
    });
  }
  // The first copy that is left takes the name of an erased function.
  for (auto &[function, generic] : generics) {
    auto *heir = llvm::find_if(generic.copies, [&](const auto &entry) {
      return !erased.contains(entry.second);
    });
    if (erased.contains(function) && heir != generic.copies.end())
      (void)tables.getSymbolTable(heir->second->getParentOp())
          .rename(heir->second, generic.original->getSymNameAttr());
  }
}
