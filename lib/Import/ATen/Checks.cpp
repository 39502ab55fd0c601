//===- Checks.cpp - Converters of assertions ------------------------------===//
//
// An assertion that is known to hold vanishes, and one that is known not to is
// a compile error. Any other is checked by each run.
//
//===----------------------------------------------------------------------===//

#include "Converter.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

/// Returns whether all of `condition` is true, if that is known already.
static std::optional<bool> evaluate(const Argument &condition) {
  if (const auto *flag = condition.getIf<bool>())
    return *flag;
  if (const auto *integer = condition.getIf<int64_t>())
    return *integer != 0;
  if (const auto *constant = condition.getIf<Constant>())
    return constant->values.allOf([](double value) { return value != 0; });
  return std::nullopt;
}

/// Fails with `message` unless all of `condition` is true.
static Argument check(Emitter &e, const Argument &condition,
                      StringRef message) {
  std::optional<bool> holds = evaluate(condition);
  if (holds == true)
    return {};
  if (holds == false && e.conditions.empty())
    return pack(e.fail(message));
  Real flags;
  if (!unpack(e, condition, flags))
    return pack(e.fail("cannot assert " + condition.describe()));
  e.failIf((flags == 0).value, FailIfOp::prefixLine(e.getLoc(), message));
  return {};
}

static Argument assertThat(Emitter &e, const Argument &condition,
                           std::optional<StringRef> message) {
  std::string text = "an assertion fails";
  if (message && !message->empty())
    text += ": " + message->str();
  return check(e, condition, text);
}

static Argument constrainRange(Emitter &e, Real number,
                               std::optional<double> min,
                               std::optional<double> max) {
  return assertThat(e, pack(number == number.clamp(min, max)),
                    "a number is outside of the range that it was given");
}

void aten::addCheckConverters(ConverterTable &table) {
  table.startGroup("Assertions");
  table.add({"qtensor::check"}, check);
  table.add({"aten::_assert_async", "aten::_assert_scalar"}, assertThat);
  table.add({"aten::sym_constrain_range"}, constrainRange);
}
