//===- AffineForm.cpp - Real values in terms of integer codes -------------===//

#include "AffineForm.h"

using namespace mlir;
using namespace mlir::qtensor;

using Combine = function_ref<double(double, double)>;

AffineForm AffineForm::of(Value codes) {
  int64_t rank = getTensorType(codes).getRank();
  return {{{codes, getGrid(codes).eps.getSteps(rank)}},
          NDArray::scalar(rank, 0)};
}

AffineForm AffineForm::clamp(double min, double max) const {
  return {terms, offset, std::clamp(low, min, max), std::clamp(high, min, max),
          error};
}

AffineForm AffineForm::operator+(const AffineForm &other) const {
  assert(!isClamped() && !other.isClamped() && "a clamp is not linear");
  AffineForm sum{terms, offset + other.offset};
  sum.error = error + other.error;
  llvm::append_range(sum.terms, other.terms);
  return sum;
}

/// Combines the offset and the bounds of `form` with `constant`.
static std::optional<AffineForm> combine(AffineForm form,
                                         const NDArray &constant, Combine fn) {
  form.offset = NDArray::zip(form.offset, constant, fn);
  if (!form.isClamped())
    return form;
  auto move = [&](double bound) {
    return constant.map([&](double c) { return fn(bound, c); }).getSplatValue();
  };
  std::optional<double> first = move(form.low), last = move(form.high);
  if (!first || !last || std::isunordered(*first, *last))
    return std::nullopt;
  form.low = std::min(*first, *last);
  form.high = std::max(*first, *last);
  return form;
}

static std::optional<AffineForm> scale(AffineForm form, const NDArray &constant,
                                       Combine fn) {
  for (AffineForm::Term &term : form.terms)
    term.multiplier = NDArray::zip(term.multiplier, constant, fn);
  if (form.error != 0)
    form.error = constant.map([&](double c) { return fn(form.error, c); })
                     .getMagnitude();
  return combine(std::move(form), constant, fn);
}

std::optional<AffineForm> AffineForm::plus(const NDArray &constant) const {
  return combine(*this, constant, std::plus<>());
}

std::optional<AffineForm> AffineForm::times(const NDArray &constant) const {
  return scale(*this, constant, std::multiplies<>());
}

std::optional<AffineForm> AffineForm::over(const NDArray &constant) const {
  return scale(*this, constant, std::divides<>());
}

std::pair<double, double> AffineForm::getBounds() const {
  auto [least, greatest] = offset.getBounds();
  for (const Term &term : terms) {
    auto [smallest, largest] = term.multiplier.getBounds();
    auto first = static_cast<double>(getGrid(term.codes).range.low);
    auto last = static_cast<double>(getGrid(term.codes).range.high);
    auto [min, max] = std::minmax(
        {smallest * first, smallest * last, largest * first, largest * last});
    least += min;
    greatest += max;
  }
  return {std::clamp(least, low, high), std::clamp(greatest, low, high)};
}

double AffineForm::getMagnitude() const {
  auto [least, greatest] = getBounds();
  return std::max(-least, greatest);
}

std::optional<double> AffineForm::getPlainStep() const {
  std::optional<double> step = terms.front().multiplier.getSplatValue();
  auto keepsGrid = [](double bound) { return bound == 0 || std::isinf(bound); };
  bool isPlain = terms.size() == 1 && step > 0 && offset.getMagnitude() == 0 &&
                 keepsGrid(low) && keepsGrid(high);
  return isPlain ? step : std::nullopt;
}

bool AffineForm::allConstants(function_ref<bool(double)> predicate) const {
  return llvm::all_of(offset.getValues(), predicate) &&
         llvm::all_of(terms, [&](const Term &term) {
           return llvm::all_of(term.multiplier.getValues(), predicate);
         });
}
