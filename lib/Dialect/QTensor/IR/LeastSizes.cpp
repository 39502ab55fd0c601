//===- LeastSizes.cpp - How small run-time sizes may be -------------------===//

#include "qtensor/Dialect/QTensor/IR/LeastSizes.h"

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "llvm/ADT/TypeSwitch.h"

#include <ranges>

using namespace mlir;
using namespace mlir::qtensor;

namespace {
class Requirements {
public:
  void visit(Operation *op);
  const DenseMap<SymbolAttr, int64_t> &getLeast() const { return least; }

private:
  void require(Size size, int64_t minimum);
  void requireWindows(DimRuleOpInterface op);
  void requireElements(GatherOp op);

  DenseMap<SymbolAttr, int64_t> least;
};
} // namespace

/// Raises the symbols of `size` together until it reaches `minimum`, and until
/// none that it is derived from is negative.
void Requirements::require(Size size, int64_t minimum) {
  if (size.isStatic())
    return;
  for (SymbolAttr symbol : size.getSymbols())
    if (symbol.isDerived() && (size != Size(symbol) || minimum > 0))
      require(Size(symbol), 0);
  if (SymbolAttr symbol = size.asSymbol())
    for (Size term : symbol.getTerms())
      require(term, 0);

  SmallVector<SymbolAttr, 2> symbols = size.getBaseSymbols();
  int64_t most = 0;
  for (SymbolAttr symbol : symbols)
    most = std::max(most, symbol.getBound());
  int64_t enough = *std::ranges::partition_point(
      std::views::iota(int64_t{0}, most + 1), [&](int64_t value) {
        return value < most && size.evaluate([&](SymbolAttr symbol) {
          return std::min(value, symbol.getBound());
        }) < minimum;
      });
  for (SymbolAttr symbol : symbols)
    least[symbol] =
        std::max(least[symbol], std::min(enough, symbol.getBound()));
}

/// As in PyTorch, a window needs an axis that is not empty, and that it fits
/// into.
void Requirements::requireWindows(DimRuleOpInterface op) {
  DimRule rule = *op.getDimRule();
  for (auto [axis, size] :
       llvm::enumerate(getTensorType(op->getOperand(0)).getSizes())) {
    if (!size.isStatic() && !rule.getLoop(0, static_cast<int64_t>(axis))) {
      require(size, 1);
      require(rule.resultAxes[axis].size, 1);
    }
  }
}

/// An axis may be empty only if nothing is then read from it.
void Requirements::requireElements(GatherOp op) {
  Size size = op.getInput().getType().getSize(op.getAxis());
  for (SymbolAttr symbol : size.getSymbols())
    if (!op.getType().getNumElements().divide(Size(symbol)))
      require(Size(symbol), 1);
}

void Requirements::visit(Operation *op) {
  for (Type type : llvm::make_filter_range(op->getResultTypes(),
                                           llvm::IsaPred<QTensorType>))
    for (Size size : cast<QTensorType>(type).getSizes())
      require(size, 0);
  TypeSwitch<Operation *>(op)
      .Case<ConvOp, PoolOp>([&](auto window) { requireWindows(window); })
      .Case([&](GatherOp gather) { requireElements(gather); })
      .Case([&](IotaOp iota) { require(iota.getStart(), 0); })
      .Case([&](SliceOp slice) {
        require(slice.getStart(), 0);
        require(*slice.getRoom(), 0);
      })
      .Case([&](ReduceOp reduce) {
        if (reduce.getKind() == PoolKind::Max && getGrid(reduce))
          require(getProduct(reduce.getDimRule()->reductionSizes), 1);
      });
}

static void raiseEntry(NamedAttrList &entries, StringAttr name, int64_t value) {
  auto old = dyn_cast_if_present<IntegerAttr>(entries.get(name));
  if (value > (old ? old.getInt() : 0))
    entries.set(name, Builder(name.getContext()).getI64IntegerAttr(value));
}

static NamedAttrList getDeclared(func::FuncOp function) {
  return function->getAttrOfType<DictionaryAttr>(
      QTensorDialect::kLeastSizesAttrName);
}

DictionaryAttr qtensor::getLeastSizes(func::FuncOp function) {
  Requirements requirements;
  function.front().walk([&](Operation *op) { requirements.visit(op); });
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
    function->setDiscardableAttr(QTensorDialect::kLeastSizesAttrName,
                                 entries.getDictionary(function.getContext()));
}
