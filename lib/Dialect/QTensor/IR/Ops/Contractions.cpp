//===- Contractions.cpp - conv and contract -------------------------------===//

#include "Reductions.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the range of the sums of constant weights times any `n` in `input`.
static Interval boundWeightedSums(const DimRule::SignedSums &weights,
                                  Interval input) {
  auto combine = [&](int64_t forPositive, int64_t forNegative) {
    return NDArray::zip(weights.positive, weights.negative,
                        [&](double positive, double negative) {
                          return positive * static_cast<double>(forPositive) +
                                 negative * static_cast<double>(forNegative);
                        })
        .getBounds();
  };
  return {static_cast<int64_t>(combine(input.low, input.high).first),
          static_cast<int64_t>(combine(input.high, input.low).second)};
}

static Grid inferContractionGrid(DimRuleOpInterface op) {
  Grid sum =
      sumTerms(op, multiplyGrids(getAlignedGrid(op, 0), getAlignedGrid(op, 1)));
  if (!sum)
    return sum;
  DimRule rule = *op.getDimRule();
  for (unsigned side : {1, 0}) {
    std::optional<TypedArray> weights = getConstantCounts(op->getOperand(side));
    if (!weights || !rule.isIndexedByLoops(side))
      continue;
    Interval input = getGrid(op->getOperand(1 - side)).range;
    sum.range = boundWeightedSums(rule.sumOverReductions(side, *weights),
                                  rule.isPadded() ? input.hull({}) : input);
    break;
  }
  return sum;
}

//===----------------------------------------------------------------------===//
// conv
//===----------------------------------------------------------------------===//

FailureOr<DimRule> ConvOp::getDimRule() {
  QTensorType input = getInput().getType(), weight = getWeight().getType();
  int64_t rank = input.getRank();
  // conv_c4
  if (rank < 2 || weight.getRank() != rank ||
      !weight.getNumElements().isStatic())
    return emitOpError() << "needs an input and a static weight of one rank, "
                            "but their shapes are "
                         << input.getAxes() << " and " << weight.getAxes();
  SmallVector<int64_t> weightShape = weight.getShape();
  int64_t outputs = weightShape[0], groupChannels = weightShape[1];
  int64_t groups = getGroups();
  // conv_c5
  if (groups < 1 || outputs % groups != 0)
    return emitOpError() << "cannot split " << outputs << " outputs into "
                         << groups << " groups";
  // conv_c6
  if (input.getSize(1) != Size(groups) * groupChannels)
    return emitOpError() << "expects " << Size(groups) * groupChannels
                         << " input channels, but the input's shape is "
                         << input.getAxes();

  DimRule rule = DimRule::forResult(Axis{input.getSize(0)});
  DimRule::Factors group;
  if (groups != 1)
    group.push_back(rule.addFactor(groups));
  DimRule::Factors output = group;
  output.push_back(rule.addFactor(outputs / groups));
  rule.addResultAxis(output);
  rule.operands = {{{{0}}, {group}}, {{output}, {}}};
  FailureOr<DimRule::Factors> taps =
      addWindow(*this, ArrayRef(weightShape).drop_front(2), rule);
  if (failed(taps))
    return failure();

  // The channels are summed over innermost, and so are the last factor.
  unsigned channel = rule.addFactor(groupChannels, FactorKind::Reduction);
  if (groups == 1 || groupChannels != 1)
    rule.operands[0][1].factors.push_back(channel);
  rule.operands[1][1].factors.push_back(channel);
  for (unsigned tap : *taps)
    rule.operands[1].push_back({{tap}});
  return rule;
}

Grid ConvOp::inferGrid() { return inferContractionGrid(*this); }

NDArray ConvOp::evaluate(OperandArrays arrays, const SymbolValues &symbols) {
  SmallVector<int64_t> shape = symbols.getShape(getType());
  const NDArray &input = *arrays[0], &weight = *arrays[1];
  Accumulator accumulator(*this);
  int64_t batches = shape[0], outputs = shape[1];
  int64_t channels = input.getShape()[1], groupChannels = weight.getShape()[1];
  int64_t groupOutputs = outputs / getGroups();
  ArrayRef<int64_t> positions = ArrayRef(shape).drop_front(2);
  int64_t planeSize = ShapedType::getNumElements(positions);

  NDArray result(shape);
  forEachIndex(weight.getShape().drop_front(2), [&](Index tap) {
    NDArray seen = readTap(*this, input, positions, tap, /*padding=*/0);
    SmallVector<int64_t> weightIndex{0, 0};
    llvm::append_range(weightIndex, tap);
    forEachIndex({batches, outputs, groupChannels}, [&](Index index) {
      int64_t batch = index[0], output = index[1];
      int64_t channel = output / groupOutputs * groupChannels + index[2];
      llvm::copy(index.drop_front(), weightIndex.begin());
      double w = weight.at(weightIndex);
      const double *x =
          &seen.getValues()[(batch * channels + channel) * planeSize];
      double *y = &result.getValues()[(batch * outputs + output) * planeSize];
      for (int64_t position = 0; position < planeSize; ++position)
        y[position] = accumulator.multiplyAdd(x[position], w, y[position]);
    });
  });
  return result;
}

//===----------------------------------------------------------------------===//
// contract
//===----------------------------------------------------------------------===//

ContractOp::Letters ContractOp::getLetters() {
  auto [operands, result] = getEquation().split("->");
  auto [lhs, rhs] = operands.split(',');
  return {lhs, rhs, result};
}

static bool areDistinctLetters(StringRef letters) {
  return llvm::all_of(letters, [&](char letter) {
    return llvm::isAlpha(letter) && letters.count(letter) == 1;
  });
}

FailureOr<DimRule> ContractOp::getDimRule() {
  // contract_c1
  auto [lhs, rhs, result] = getLetters();
  std::string loops = result.str();
  llvm::copy_if(lhs, std::back_inserter(loops), [&](char letter) {
    return rhs.contains(letter) && !result.contains(letter);
  });
  auto covers = [](StringRef all, StringRef some) {
    return some.find_first_not_of(all) == StringRef::npos;
  };
  if (!getEquation().contains("->") || !areDistinctLetters(lhs) ||
      !areDistinctLetters(rhs) || !areDistinctLetters(result) ||
      !covers((lhs + rhs).str(), result) || !covers(loops, lhs) ||
      !covers(loops, rhs))
    return emitOpError() << "has a malformed equation " << getEquationAttr();

  DimRule rule;
  for (char letter : loops)
    rule.addFactor(0, result.contains(letter) ? FactorKind::Parallel
                                              : FactorKind::Reduction);
  for (auto [operand, letters] :
       llvm::zip_equal(getOperands(), std::array{lhs, rhs})) {
    // contract_c2
    QTensorType type = getTensorType(operand);
    if (type.getRank() != std::ssize(letters))
      return emitOpError() << "has letters \"" << letters
                           << "\" for an operand of shape " << type.getAxes();
    rule.operands.emplace_back();
    for (auto [letter, axis] : llvm::zip_equal(letters, type.getAxes())) {
      // contract_c3
      unsigned factor = loops.find(letter);
      Size &size = rule.factors[factor].size;
      if (size != 0 && size != axis.size)
        return emitOpError() << "needs equal sizes for '" << letter << "' in "
                             << getEquationAttr() << ", but the shapes are "
                             << getLhs().getType().getAxes() << " and "
                             << getRhs().getType().getAxes();
      size = axis.size;
      rule.operands.back().push_back({{factor}});
    }
  }
  for (unsigned factor : llvm::seq<unsigned>(result.size()))
    rule.addResultAxis(factor);
  return rule;
}

Grid ContractOp::inferGrid() { return inferContractionGrid(*this); }

NDArray ContractOp::evaluate(OperandArrays arrays,
                             const SymbolValues &symbols) {
  SmallVector<int64_t> shape = symbols.getShape(getType());
  const NDArray &lhs = *arrays[0], &rhs = *arrays[1];
  Accumulator accumulator(*this);
  auto [lhsLetters, rhsLetters, resultLetters] = getLetters();

  // One loop for each letter: the result's, then those that are summed over.
  std::string letters = resultLetters.str();
  SmallVector<int64_t> loops(shape);
  for (auto [letter, size] : llvm::zip_equal(lhsLetters, lhs.getShape())) {
    if (!resultLetters.contains(letter)) {
      letters += letter;
      loops.push_back(size);
    }
  }

  NDArray result(shape);
  SmallVector<int64_t> scratch;
  forEachIndex(loops, [&](Index index) {
    auto read = [&](const NDArray &operand, StringRef itsLetters) {
      scratch.clear();
      for (char letter : itsLetters)
        scratch.push_back(index[letters.find(letter)]);
      return operand.at(scratch);
    };
    double &sum = result.at(index.take_front(shape.size()));
    sum = accumulator.multiplyAdd(read(lhs, lhsLetters), read(rhs, rhsLetters),
                                  sum);
  });
  return result;
}
