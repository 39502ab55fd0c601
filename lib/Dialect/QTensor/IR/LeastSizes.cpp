//===- LeastSizes.cpp - How small run-time sizes may be -------------------===//

#include "qtensor/Dialect/QTensor/IR/LeastSizes.h"

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Support/States.h"

#include <ranges>

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// Finds values of the symbols from which on every size is large enough.
class Requirements {
public:
  Requirements(func::FuncOp function, const NamedAttrList &declared);

  const DenseMap<Symbol, int64_t> &getLeast() const { return least; }

private:
  struct Requirement {
    Size size;
    int64_t minimum;
  };

  void visit(Operation *op);
  void require(Size size, int64_t minimum);
  void meet(Requirement requirement);

  /// Those of the inputs in order, and then those that only states give.
  SetVector<Symbol> given;
  /// Those on several symbols, which the others may already have met.
  SmallVector<Requirement> shared;
  DenseMap<Symbol, int64_t> least;
};
} // namespace

Requirements::Requirements(func::FuncOp function,
                           const NamedAttrList &declared) {
  for (bool isState : {false, true})
    for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
      if (auto tensor = dyn_cast<QTensorType>(type);
          tensor && isState == static_cast<bool>(getStateRead(function, index)))
        for (Size size : tensor.getSizes())
          given.insert_range(size.getBaseSymbols());
  for (Symbol symbol : given)
    if (auto value =
            dyn_cast_if_present<IntegerAttr>(declared.get(symbol.getName())))
      least[symbol] = value.getInt();
  function.walk([&](Operation *op) { visit(op); });
  for (Requirement requirement : shared)
    meet(requirement);
}

/// Also requires that nothing which `size` is derived from is negative.
void Requirements::require(Size size, int64_t minimum) {
  if (size.isStatic())
    return;
  for (Symbol symbol : size.getSymbols())
    if (symbol.isDerived() && (size != Size(symbol) || minimum > 0))
      require(Size(symbol), 0);
  if (Symbol symbol = size.asSymbol())
    for (Size term : symbol.getTerms())
      require(term, 0);
  if (size.getBaseSymbols().size() == 1)
    meet({size, minimum});
  else
    shared.push_back({size, minimum});
}

/// Raises the symbols of the size together. Then each that the others make up
/// for falls back, the last first, so `past + length` leaves `past` free to be
/// 0.
void Requirements::meet(Requirement requirement) {
  SmallVector<Symbol, 2> symbols = requirement.size.getBaseSymbols();
  int64_t most = 0;
  for (Symbol symbol : symbols)
    most = std::max(most, symbol.getBound());
  auto getRaised = [&](Symbol symbol, int64_t value) {
    return std::max(least.lookup(symbol),
                    llvm::is_contained(symbols, symbol)
                        ? std::min(value, symbol.getBound())
                        : 0);
  };
  auto fallsShort = [&](int64_t value) {
    return requirement.size.evaluate([&](Symbol symbol) {
      return getRaised(symbol, value);
    }) < requirement.minimum;
  };
  if (!fallsShort(0))
    return;
  int64_t enough = *std::ranges::partition_point(
      std::views::iota(int64_t{0}, most + 1),
      [&](int64_t value) { return value < most && fallsShort(value); });
  for (Symbol symbol : llvm::reverse(given)) {
    if (!llvm::is_contained(symbols, symbol))
      continue;
    llvm::erase(symbols, symbol);
    if (fallsShort(enough))
      symbols.push_back(symbol);
  }
  for (Symbol symbol : symbols)
    least[symbol] = getRaised(symbol, enough);
}

void Requirements::visit(Operation *op) {
  for (Type type : llvm::make_filter_range(op->getResultTypes(),
                                           llvm::IsaPred<QTensorType>))
    for (Size size : cast<QTensorType>(type).getSizes())
      require(size, 0);
  if (auto ruled = dyn_cast<DimRuleOpInterface>(op)) {
    DimRule rule = *ruled.getDimRule();
    for (auto [size, minimum] : rule.minimums)
      require(size, minimum);
  }
}

static void raiseEntry(NamedAttrList &entries, StringAttr name, int64_t value) {
  auto old = dyn_cast_if_present<IntegerAttr>(entries.get(name));
  if (value > (old ? old.getInt() : 0))
    entries.set(name, Builder(name.getContext()).getI64IntegerAttr(value));
}

static NamedAttrList getDeclared(func::FuncOp function) {
  return function->getAttrOfType<DictionaryAttr>(kLeastSizesAttrName);
}

DictionaryAttr qtensor::getLeastSizes(func::FuncOp function) {
  NamedAttrList entries = getDeclared(function);
  Requirements requirements(function, entries);
  for (auto [symbol, value] : requirements.getLeast())
    raiseEntry(entries, symbol.getName(), value);
  return entries.getDictionary(function.getContext());
}

void qtensor::declareLeastSizes(func::FuncOp function, DictionaryAttr sizes) {
  NamedAttrList entries = getDeclared(function);
  for (NamedAttribute size : sizes)
    raiseEntry(entries, size.getName(),
               cast<IntegerAttr>(size.getValue()).getInt());
  if (!entries.empty())
    function->setDiscardableAttr(kLeastSizesAttrName,
                                 entries.getDictionary(function.getContext()));
}
