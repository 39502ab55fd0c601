//===- SymbolSources.cpp - Where run-time sizes come from -----------------===//

#include "qtensor/Dialect/QTensor/IR/SymbolSources.h"

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

static SmallVector<Size> getArgumentSizes(func::FuncOp function,
                                          BlockArgument argument) {
  if (auto type = dyn_cast<QTensorType>(argument.getType()))
    return type.getSizes();
  auto axes = function.getArgAttrOfType<ArrayAttr>(argument.getArgNumber(),
                                                   kAxesAttrName);
  if (!axes || !isa<RankedTensorType>(argument.getType()))
    return {};
  return llvm::map_to_vector(
      axes, [](Attribute axis) { return decodeAxis(axis)->size; });
}

std::optional<SymbolSource> qtensor::findSymbolSource(Operation *op,
                                                      Symbol symbol) {
  std::optional<SymbolSource> source;
  auto search = [&](Value tensor, ArrayRef<Size> sizes) {
    if (const Size *found = llvm::find(sizes, Size(symbol));
        !source && found != sizes.end())
      source = {tensor, found - sizes.begin()};
  };
  auto function = op->getParentOfType<func::FuncOp>();
  for (BlockArgument argument : function.getArguments())
    search(argument, getArgumentSizes(function, argument));

  auto searchUpTo = [&](Block *block, Block::iterator end) {
    for (Operation &earlier : llvm::make_range(block->begin(), end)) {
      if (source)
        return;
      if (auto conversion = dyn_cast<FromBuiltinOp>(earlier))
        search(conversion.getInput(), conversion.getType().getSizes());
    }
  };
  for (; op != function; op = op->getParentOp()) {
    searchUpTo(op->getBlock(), op->getIterator());
    if (Block &entry = op->getParentRegion()->front(); op->getBlock() != &entry)
      searchUpTo(&entry, entry.end());
  }
  return source;
}

/// Returns the symbols that `op` gives its results, or reads itself.
static SetVector<Symbol> getNeededSymbols(Operation *op) {
  SetVector<Symbol> symbols;
  for (Type type : op->getResultTypes())
    if (auto tensor = dyn_cast<QTensorType>(type))
      for (Axis axis : tensor.getAxes())
        symbols.insert_range(axis.size.getBaseSymbols());
  if (auto ruled = dyn_cast<DimRuleOpInterface>(op)) {
    DimRule rule = *ruled.getDimRule();
    for (DimRule::Minimum minimum : rule.minimums)
      symbols.insert_range(minimum.size.getBaseSymbols());
    for (DimRule::Factor factor : rule.factors)
      symbols.insert_range(factor.size.getBaseSymbols());
  }
  return symbols;
}

LogicalResult qtensor::verifySymbols(func::FuncOp function) {
  DenseMap<StringAttr, Symbol> byName;
  // A called function may take a size that is made of those which it has.
  auto declare = [&](Value tensor) -> LogicalResult {
    for (Size size : getTensorType(tensor).getSizes()) {
      for (Symbol symbol : size.getBaseSymbols())
        if (byName.try_emplace(symbol.getName(), symbol).first->second !=
            symbol)
          return emitError(tensor.getLoc())
                 << "symbol " << symbol.getName() << " has two bounds";
      Symbol whole = size.asSymbol();
      if (!size.isStatic() && (!whole || whole.isDerived()) &&
          isa<BlockArgument>(tensor) && function.isPublic())
        return emitError(tensor.getLoc())
               << "the size of an argument must be a number or one symbol, but "
                  "is "
               << size;
    }
    return success();
  };
  for (Value argument : function.getArguments())
    if (isa<QTensorType>(argument.getType()) && failed(declare(argument)))
      return failure();

  WalkResult walked = function.walk([&](Operation *op) -> WalkResult {
    if (isa<FromBuiltinOp>(op))
      return declare(op->getResult(0));
    if (!isQTensorOp(op))
      return WalkResult::advance();
    for (Symbol symbol : getNeededSymbols(op))
      if (!findSymbolSource(op, symbol))
        return op->emitOpError()
               << "uses the size " << Size(symbol) << ", which no argument has";
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}
