//===- Einsum.cpp - Sums of products of several tensors -------------------===//

#include "qtensor/Dialect/QTensor/IR/Einsum.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns those of `letters` that are in `wanted`, each once.
static std::string intersect(StringRef letters, StringRef wanted) {
  std::string common;
  llvm::copy_if(letters, std::back_inserter(common), [&](char letter) {
    return wanted.contains(letter) && !StringRef(common).contains(letter);
  });
  return common;
}

Value Factor::alignTo(TensorBuilder &builder, StringRef all) const {
  if (!value)
    return {};
  Ints permutation;
  SmallVector<Axis> axes(all.size());
  for (auto [letter, axis] : llvm::zip_equal(all, axes)) {
    if (size_t own = letters.find(letter); own != std::string::npos) {
      permutation.push_back(static_cast<int64_t>(own));
      axis = getTensorType(value).getAxes()[own];
    }
  }
  return builder.reshapeTo(builder.transpose(value, permutation), axes);
}

void Factor::dropBroadcasts(TensorBuilder &builder,
                            function_ref<Size(char)> getSize) {
  Ints dropped;
  std::string kept;
  for (auto [axis, letter, size] :
       llvm::enumerate(letters, getTensorType(value).getSizes())) {
    if (size == getSize(letter))
      kept += letter;
    else
      dropped.push_back(static_cast<int64_t>(axis));
  }
  *this = {builder.squeeze(value, dropped), kept};
}

void Factor::takeDiagonals(TensorBuilder &builder) {
  for (int64_t axis : llvm::reverse(llvm::seq(std::ssize(letters)))) {
    if (auto first = static_cast<int64_t>(letters.find(letters[axis]));
        first != axis) {
      value = builder.diagonal(value, first, axis);
      letters.erase(axis, 1);
    }
  }
}

/// Sums `factor` over the letters that are not `needed`.
static Factor sumUnneeded(TensorBuilder &builder, Factor factor,
                          StringRef needed) {
  std::string kept = intersect(factor.letters, needed);
  if (!factor.value || kept == factor.letters)
    return {factor.value, kept};
  Ints window(factor.letters.size(), 1), summed;
  for (auto [axis, size] :
       llvm::enumerate(getTensorType(factor.value).getSizes())) {
    if (needed.contains(factor.letters[axis]))
      continue;
    if (!size.isStatic()) {
      builder.emitError() << "cannot reduce over the run-time size " << size;
      return {{}, kept};
    }
    window[axis] = size.getStatic();
    summed.push_back(static_cast<int64_t>(axis));
  }
  return {builder.squeeze(builder.pool(PoolKind::Sum, factor.value, window,
                                       WindowSteps::getDense(window)),
                          summed),
          kept};
}

/// If `factor` splits one axis of another tensor into axes that are all `free`,
/// takes that tensor instead, and returns the letters of the parts. The whole
/// axis can have a per-channel eps, which its parts cannot.
static std::string undoSplit(Factor &factor, StringRef free) {
  auto reshape = factor.value.getDefiningOp<ReshapeOp>();
  if (!reshape)
    return {};
  SmallVector<Size> whole = reshape.getInput().getType().getSizes();
  SmallVector<Size> split = reshape.getType().getSizes();
  size_t axis = std::ranges::mismatch(whole, split).in1 - whole.begin();
  if (split.size() <= whole.size() || axis == whole.size())
    return {};
  std::string parts =
      factor.letters.substr(axis, split.size() - whole.size() + 1);
  if (intersect(parts, free) != parts ||
      ArrayRef(whole).drop_front(axis + 1) !=
          ArrayRef(split).drop_front(axis + parts.size()))
    return {};
  factor.value = reshape.getInput();
  factor.letters.erase(axis + 1, parts.size() - 1);
  return parts;
}

/// Returns the product of two factors, with those of their letters that are
/// `needed`.
static Factor multiply(TensorBuilder &builder, Factor lhs, Factor rhs,
                       const std::string &needed) {
  lhs = sumUnneeded(builder, lhs, needed + rhs.letters);
  rhs = sumUnneeded(builder, rhs, needed + lhs.letters);
  std::string all = lhs.letters + rhs.letters;
  std::string result = intersect(needed, all);
  if (!lhs.value || !rhs.value)
    return {{}, result};
  if (result.size() == intersect(all, all).size()) {
    Value left = lhs.alignTo(builder, result);
    return {builder.mul(left, rhs.alignTo(builder, result)), result};
  }

  SmallVector<Size> sizes = getTensorType(lhs.value).getSizes();
  llvm::append_range(sizes, getTensorType(rhs.value).getSizes());
  std::string free = result, merged = result;
  llvm::erase_if(free, [&](char c) { return llvm::count(all, c) != 1; });
  for (Factor *factor : {&lhs, &rhs}) {
    std::string parts = undoSplit(*factor, free);
    for (char later : StringRef(parts).substr(1)) {
      llvm::erase(merged, later);
      llvm::erase(result, later);
    }
    if (!parts.empty())
      result.replace(result.find(parts.front()), 1, parts);
  }
  Value product = builder.contract(
      lhs.letters + "," + rhs.letters + "->" + merged, lhs.value, rhs.value);
  auto getSize = [&](char letter) { return sizes[all.find(letter)]; };
  return {builder.reshape(product, llvm::map_to_vector(result, getSize)),
          result};
}

Value qtensor::emitEinsum(TensorBuilder &builder, SmallVector<Factor> factors,
                          StringRef result) {
  if (llvm::any_of(factors, [](const Factor &own) { return !own.value; }))
    return {};
  DenseMap<char, double> sizes;
  for (Factor &factor : factors) {
    for (auto [letter, size] : llvm::zip_equal(
             factor.letters, getTensorType(factor.value).getSizes()))
      sizes[letter] = static_cast<double>(size.getUpperBound());
    factor.takeDiagonals(builder);
  }
  auto getNeeded = [&](size_t first, size_t second) {
    std::string needed = result.str();
    for (auto [index, factor] : llvm::enumerate(factors))
      needed += index == first || index == second ? "" : factor.letters;
    return needed;
  };
  // A factor that is the same for all terms, such as a scale, comes after the
  // sum, which can then stay in integers. Otherwise small products come first.
  auto getCost = [&](size_t first, size_t second) {
    auto isScale = [&](size_t index) {
      return intersect(factors[index].letters, result) ==
             factors[index].letters;
    };
    double count = 1;
    for (char letter :
         intersect(factors[first].letters + factors[second].letters,
                   getNeeded(first, second)))
      count *= sizes[letter];
    return std::pair(isScale(first) || isScale(second), count);
  };
  while (factors.size() > 1) {
    size_t first = 0, second = 1;
    for (size_t later : llvm::seq(factors.size()))
      for (size_t earlier : llvm::seq(later))
        if (getCost(earlier, later) < getCost(first, second))
          std::tie(first, second) = std::pair(earlier, later);
    factors[first] = multiply(builder, factors[first], factors[second],
                              getNeeded(first, second));
    factors.erase(factors.begin() + second);
  }
  return sumUnneeded(builder, factors.front(), result).alignTo(builder, result);
}
