//===- SizeEquations.cpp - Sizes that a model takes as equal --------------===//

#include "qtensor/Import/Builder/SizeEquations.h"

#include "qtensor/Import/Builder/Emitter.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qtensor;

/// How many values of a symbol are tried.
constexpr int64_t kMaxTriedSizes = 4096;

static SetVector<Symbol> getSymbolsOf(Size lhs, Size rhs) {
  SetVector<Symbol> symbols;
  symbols.insert_range(lhs.getBaseSymbols());
  symbols.insert_range(rhs.getBaseSymbols());
  return symbols;
}

bool SizeEquations::Equation::holdsAt(Symbol symbol, int64_t value) const {
  auto getValue = [&](Symbol own) { return own == symbol ? value : solution; };
  return lhs.evaluate(getValue) == rhs.evaluate(getValue);
}

std::optional<SizeEquations::Equation>
SizeEquations::Equation::solve(Size lhs, Size rhs) {
  if (lhs.isStatic() || rhs.isStatic())
    return std::nullopt;
  // A factor of both, such as the batch, has no say.
  Size common = Size::gcd(lhs, rhs);
  Equation equation{*lhs.divide(common), *rhs.divide(common), INT64_MAX};
  SetVector<Symbol> symbols = getSymbolsOf(equation.lhs, equation.rhs);
  if (symbols.empty() ||
      symbols.size() != equation.lhs.getBaseSymbols().size() ||
      symbols.size() != equation.rhs.getBaseSymbols().size())
    return std::nullopt;
  int64_t &value = equation.solution;
  for (Symbol symbol : symbols)
    value = std::min(value, symbol.getBound());
  for (int64_t end = std::max(value / 2, value - kMaxTriedSizes); value > end;
       --value)
    if (equation.holdsAt(nullptr, value))
      return equation;
  return std::nullopt;
}

bool SizeEquations::canHold(Size lhs, Size rhs) {
  return Equation::solve(lhs, rhs).has_value();
}

/// Returns words for `values`, which ascend.
static std::string describeValues(ArrayRef<int64_t> values) {
  constexpr size_t kNumExamples = 4;
  if (values.empty())
    return "of a size that all layers agree on";
  int64_t period = values.size() == 1 ? values[0] : values[1] - values[0];
  auto isOffBeat = [&](int64_t a, int64_t b) { return b - a != period; };
  if (std::ranges::adjacent_find(values, isOffBeat) != values.end())
    return llvm::formatv("of certain sizes, such as {0:$[, ]}",
                         llvm::iterator_range(values.take_back(kNumExamples)));
  if (period == 1)
    return llvm::formatv("at least {0}", values[0]);
  if (int64_t rest = values[0] % period)
    return llvm::formatv("{0} more than a multiple of {1}", rest, period);
  return llvm::formatv("a multiple of {0}", period);
}

std::string SizeEquations::describe(ArrayRef<Equation> equations) {
  SetVector<Symbol> symbols;
  for (const Equation &equation : equations)
    symbols.insert_range(getSymbolsOf(equation.lhs, equation.rhs));
  SmallVector<std::string> clauses;
  for (Symbol symbol : symbols) {
    int64_t last = std::min(symbol.getBound(), kMaxTriedSizes);
    auto values = llvm::filter_to_vector(
        llvm::seq_inclusive<int64_t>(1, last), [&](int64_t value) {
          return llvm::all_of(equations, [&](const Equation &equation) {
            return equation.holdsAt(symbol, value);
          });
        });
    if (std::ssize(values) != last)
      clauses.push_back("axis '" + symbol.getName().str() + "' is " +
                        describeValues(values));
  }
  if (clauses.empty())
    clauses.push_back("the tensors that it joins have the same sizes");
  return "the model holds only where " + llvm::join(clauses, " and ");
}

void SizeEquations::require(Emitter &e, Size lhs, Size rhs) {
  Equation equation = *Equation::solve(lhs, rhs);
  bool isUnconditional = e.conditions.empty();
  if (llvm::any_of(equations, [&](const Equation &known) {
        return known.lhs == equation.lhs && known.rhs == equation.rhs;
      }))
    return;
  equation.check =
      e.failIf(e.compare(Relation::NotEqual, e.number(equation.lhs),
                         e.number(equation.rhs)),
               describe(equation));
  if (equation.check && isUnconditional &&
      !isa<WhileOp>(equation.check->getParentOp()))
    equations.push_back(equation);
}

void SizeEquations::describeAll() {
  std::string message = describe(equations);
  for (Equation &equation : equations)
    equation.check.setMessage(message);
}
