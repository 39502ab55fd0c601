//===- Size.cpp - Static and symbolic sizes -------------------------------===//

#include "qtensor/Support/Size.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

static bool hasOverflowed(int64_t number) {
  return number == Size::kOverflow || number == -Size::kOverflow;
}

static int64_t saturate(std::optional<int64_t> result, bool isNegative) {
  if (result && *result != INT64_MIN)
    return *result;
  return isNegative ? -Size::kOverflow : Size::kOverflow;
}

static int64_t multiplySaturating(int64_t lhs, int64_t rhs) {
  return saturate(llvm::checkedMul(lhs, rhs), (lhs < 0) != (rhs < 0));
}

static int64_t addSaturating(int64_t lhs, int64_t rhs) {
  if (hasOverflowed(lhs) || hasOverflowed(rhs))
    return hasOverflowed(lhs) ? lhs : rhs;
  return saturate(llvm::checkedAdd(lhs, rhs), lhs < 0);
}

Size::Size(Symbol symbol) : Size(1, symbol) {}

Size::Size(int64_t factor, ArrayRef<Symbol> unsorted) : factor(factor) {
  if (factor == 0 || unsorted.empty())
    return;
  SmallVector<Symbol> sorted(unsorted);
  std::ranges::sort(sorted, {},
                    [](Symbol symbol) { return symbol.getName().getValue(); });
  symbols = ArrayAttr::get(
      sorted.front().fields.getContext(),
      llvm::map_to_vector(
          sorted, [](Symbol symbol) -> Attribute { return symbol.fields; }));
}

int64_t Size::getStaticOrDynamic() const {
  return isStatic() ? factor : ShapedType::kDynamic;
}

SmallVector<Symbol, 2> Size::getSymbols() const {
  if (isStatic())
    return {};
  return llvm::map_to_vector<2>(
      symbols.getAsRange<ArrayAttr>(),
      [](ArrayAttr fields) { return Symbol(fields); });
}

Size Size::withFactor(int64_t other) const { return {other, getSymbols()}; }

Symbol Size::asSymbol() const {
  if (isStatic() || factor != 1 || symbols.size() != 1)
    return {};
  return Symbol(cast<ArrayAttr>(symbols[0]));
}

SmallVector<Symbol, 2> Size::getBaseSymbols() const {
  SetVector<Symbol, SmallVector<Symbol, 2>> found;
  for (Symbol symbol : getSymbols()) {
    if (!symbol.isDerived())
      found.insert(symbol);
    for (Size term : symbol.getTerms())
      found.insert_range(term.getBaseSymbols());
  }
  return found.takeVector();
}

static int64_t evaluateFloor(ArrayRef<Size> terms, int64_t divisor,
                             function_ref<int64_t(Size)> getValue) {
  int64_t sum = 0;
  for (Size term : terms)
    sum = addSaturating(sum, getValue(term));
  return hasOverflowed(sum) ? sum : llvm::divideFloorSigned(sum, divisor);
}

int64_t Size::evaluate(function_ref<int64_t(Symbol)> getValue) const {
  int64_t value = factor;
  for (Symbol symbol : getSymbols())
    value = multiplySaturating(
        value,
        symbol.isDerived()
            ? evaluateFloor(symbol.getTerms(), symbol.getDivisor(),
                            [&](Size term) { return term.evaluate(getValue); })
            : getValue(symbol));
  return value;
}

int64_t Size::getUpperBound() const {
  int64_t value = factor;
  for (Symbol symbol : getSymbols())
    value = multiplySaturating(value, symbol.getBound());
  return value;
}

Size Size::operator*(Size rhs) const {
  SmallVector<Symbol> all = getSymbols();
  llvm::append_range(all, rhs.getSymbols());
  return {multiplySaturating(factor, rhs.factor), all};
}

std::optional<Size> Size::divide(Size divisor) const {
  if (divisor.factor == 0 || factor % divisor.factor != 0)
    return std::nullopt;
  SmallVector<Symbol> remaining = getSymbols();
  for (Symbol symbol : divisor.getSymbols()) {
    auto *found = llvm::find(remaining, symbol);
    if (found == remaining.end())
      return std::nullopt;
    remaining.erase(found);
  }
  return Size(hasOverflowed(factor) ? factor : factor / divisor.factor,
              remaining);
}

Size Size::gcd(Size lhs, Size rhs) {
  Size common = std::gcd(lhs.factor, rhs.factor);
  for (Symbol symbol : lhs.getSymbols())
    if (Size larger = common * Size(symbol); rhs.divide(larger))
      common = larger;
  return common;
}

void qtensor::addToSum(SmallVectorImpl<Size> &sum, Size term) {
  if (term == 0)
    return;
  auto *like = llvm::find_if(
      sum, [&](Size other) { return other.getSymbols() == term.getSymbols(); });
  if (like == sum.end())
    return sum.push_back(term);
  *like = term.withFactor(addSaturating(like->getFactor(), term.getFactor()));
  if (*like == 0)
    sum.erase(like);
}

/// Returns the derived symbol that `term` is a multiple of, or null.
static Symbol getLoneDerived(Size term) {
  SmallVector<Symbol, 2> symbols = term.getSymbols();
  return symbols.size() == 1 && symbols.front().isDerived() ? symbols.front()
                                                            : nullptr;
}

/// Returns `derived` as a sum, with all that its divisor divides taken out of
/// the quotient. That is empty if there is nothing to take out.
static SmallVector<Size> takeOutWholeParts(Symbol derived) {
  int64_t divisor = derived.getDivisor();
  SmallVector<Size> parts, remainders;
  for (Size term : derived.getTerms()) {
    addToSum(parts, term.withFactor(
                        llvm::divideFloorSigned(term.getFactor(), divisor)));
    addToSum(remainders, term.withFactor(llvm::mod(term.getFactor(), divisor)));
  }
  if (!parts.empty())
    addToSum(parts, *Size::getFloor(remainders, divisor));
  return parts;
}

/// Returns the sum of `terms` in a form that does not depend on the order in
/// which they were added.
static SmallVector<Size> flatten(ArrayRef<Size> terms) {
  SmallVector<Size> sum;
  for (Size term : terms) {
    Symbol inner = getLoneDerived(term);
    SmallVector<Size> parts;
    if (inner)
      parts = takeOutWholeParts(inner);
    if (parts.empty())
      addToSum(sum, term);
    for (Size part : flatten(parts))
      addToSum(sum, part * term.getFactor());
  }
  return sum;
}

Symbol Symbol::getChecked(function_ref<InFlightDiagnostic()> emitError,
                          StringAttr name, int64_t bound) {
  if (bound < 1 || bound > kMaxElements) {
    emitError() << "the bound of " << name << " must be from 1 to "
                << kMaxElements << ", but is " << bound;
    return {};
  }
  Builder builder(name.getContext());
  return Symbol(
      builder.getArrayAttr({name, builder.getDenseI64ArrayAttr({bound, 1})}));
}

SmallVector<Size, 4> Symbol::getTerms() const {
  SmallVector<Size, 4> terms;
  for (auto [factor, symbols] : llvm::zip_equal(
           getNumbers().drop_front(2), fields.getValue().drop_front(2)))
    terms.emplace_back(factor).symbols = dyn_cast<ArrayAttr>(symbols);
  return terms;
}

Symbol Symbol::getDerived(MutableArrayRef<Size> terms, int64_t divisor) {
  std::ranges::sort(terms, {}, [](Size term) {
    return std::pair(term.isStatic(), term.str());
  });
  std::string name = terms.front().str();
  for (Size term : llvm::drop_begin(terms))
    name +=
        term.getFactor() < 0 ? " - " + (term * -1).str() : " + " + term.str();
  name = "(" + name + ")";
  if (divisor != 1)
    name = "(" + name + " floordiv " + std::to_string(divisor) + ")";

  Builder builder(terms.front().symbols.getContext());
  SmallVector<int64_t> numbers{
      evaluateFloor(terms, divisor, std::mem_fn(&Size::getUpperBound)),
      divisor};
  llvm::append_range(numbers,
                     llvm::map_range(terms, std::mem_fn(&Size::getFactor)));
  SmallVector<Attribute> fields{builder.getStringAttr(name),
                                builder.getDenseI64ArrayAttr(numbers)};
  for (Size term : terms)
    fields.push_back(term.symbols ? Attribute(term.symbols)
                                  : builder.getUnitAttr());
  return Symbol(builder.getArrayAttr(fields));
}

std::optional<Size> Size::getFloor(ArrayRef<Size> terms, int64_t divisor) {
  SmallVector<Size> sum = flatten(terms);
  for (Size term : sum)
    if (hasOverflowed(term.getFactor()))
      return term.getFactor();

  // A lone quotient takes the other terms in, so that a chain of windows stays
  // one formula. The negative of a floor is the ceiling of the negative.
  auto isQuotient = [&](Size term) {
    Symbol inner = getLoneDerived(term);
    return inner && std::abs(term.getFactor()) == 1 &&
           inner.getDivisor() <= kMaxElements / divisor;
  };
  if (llvm::count_if(sum, isQuotient) == 1) {
    Size quotient = *llvm::find_if(sum, isQuotient);
    Symbol inner = getLoneDerived(quotient);
    llvm::erase(sum, quotient);
    for (Size &term : sum)
      term = term * inner.getDivisor();
    for (Size term : inner.getTerms())
      sum.push_back(term * quotient.getFactor());
    if (quotient.getFactor() < 0)
      sum.push_back(inner.getDivisor() - 1);
    return getFloor(sum, divisor * inner.getDivisor());
  }

  int64_t constant = 0, common = 0;
  for (Size term : sum) {
    if (term.isStatic())
      constant = term.getStatic();
    else if (term.getFactor() < 0)
      return std::nullopt;
    else
      common = std::gcd(common, term.getFactor());
  }
  llvm::erase_if(sum, std::mem_fn(&Size::isStatic));
  if (sum.empty())
    return llvm::divideFloorSigned(constant, divisor);

  int64_t cancelled = std::gcd(common, divisor);
  constant = llvm::divideFloorSigned(constant, cancelled);
  divisor /= cancelled;
  int64_t outer = divisor == 1 ? std::gcd(common / cancelled, constant) : 1;
  for (Size &term : sum)
    term = *term.divide(cancelled * outer);
  addToSum(sum, constant / outer);
  if (sum.size() == 1 && divisor == 1)
    return sum.front() * outer;
  // A quotient that had a factor may now stand alone.
  if (cancelled * outer != 1)
    return *getFloor(sum, divisor) * outer;
  return Size(Symbol::getDerived(sum, divisor)) * outer;
}

Size qtensor::getProduct(ArrayRef<Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1),
                         std::multiplies<>());
}

SmallVector<Size> qtensor::getRowMajorStrides(ArrayRef<Size> sizes) {
  SmallVector<Size> strides;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    strides.push_back(getProduct(sizes.drop_front(axis + 1)));
  return strides;
}
