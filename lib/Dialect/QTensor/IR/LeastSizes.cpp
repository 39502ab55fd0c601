//===- LeastSizes.cpp - How small run-time sizes may be -------------------===//

#include "qtensor/Dialect/QTensor/IR/LeastSizes.h"

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include <ranges>

using namespace mlir;
using namespace mlir::qtensor;

namespace {
class Requirements {
public:
  void visit(Operation *op);
  const DenseMap<Symbol, int64_t> &getLeast() const { return least; }

private:
  void require(Size size, int64_t minimum);

  DenseMap<Symbol, int64_t> least;
};
} // namespace

/// Raises the symbols of `size` together until it reaches `minimum`, and until
/// none that it is derived from is negative.
void Requirements::require(Size size, int64_t minimum) {
  if (size.isStatic())
    return;
  for (Symbol symbol : size.getSymbols())
    if (symbol.isDerived() && (size != Size(symbol) || minimum > 0))
      require(Size(symbol), 0);
  if (Symbol symbol = size.asSymbol())
    for (Size term : symbol.getTerms())
      require(term, 0);

  SmallVector<Symbol, 2> symbols = size.getBaseSymbols();
  int64_t most = 0;
  for (Symbol symbol : symbols)
    most = std::max(most, symbol.getBound());
  int64_t enough = *std::ranges::partition_point(
      std::views::iota(int64_t{0}, most + 1), [&](int64_t value) {
        return value < most && size.evaluate([&](Symbol symbol) {
          return std::min(value, symbol.getBound());
        }) < minimum;
      });
  for (Symbol symbol : symbols)
    least[symbol] =
        std::max(least[symbol], std::min(enough, symbol.getBound()));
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
  Requirements requirements;
  function.walk([&](Operation *op) { requirements.visit(op); });
  NamedAttrList entries = getDeclared(function);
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
