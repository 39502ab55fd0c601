//===- Blocks.cpp - contract_blocks ---------------------------------------===//

#include "OpSupport.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Whether `part` has one element for each block of `whole`, or broadcasts to
/// that.
static bool coversBlocks(QTensorType part, QTensorType whole) {
  SmallVector<Size> blocks = whole.getSizes();
  blocks.back() = 1;
  return llvm::equal(part.getSizes(), blocks, [](Size size, Size other) {
    return size == 1 || size == other;
  });
}

FailureOr<DimRule> ContractBlocksOp::getDimRule() {
  QTensorType input = getInput().getType(), codes = getCodes().getType();
  SmallVector<Size> inputSizes = input.getSizes(), sizes = codes.getSizes();
  // contract_blocks_c1
  if (input.getRank() < 2 || codes.getRank() != 3 ||
      !codes.getNumElements().isStatic() ||
      ArrayRef(inputSizes).take_back(2) != ArrayRef(sizes).take_back(2))
    return emitOpError() << "needs an input and static codes that end in the "
                            "same blocks and terms, but their shapes are "
                         << input.getAxes() << " and " << codes.getAxes();

  DimRule rule;
  DimRule::Factors rows;
  for (Size size : llvm::drop_end(inputSizes, 2))
    rule.addResultAxis(rows.emplace_back(rule.addFactor(size)));
  DimRule::Factors outputs{rule.addFactor(sizes[0])};
  rule.addResultAxis(outputs);
  for (Size size : llvm::drop_begin(sizes)) {
    rows.push_back(rule.addFactor(size, FactorKind::Reduction));
    outputs.push_back(rows.back());
  }
  for (OpOperand &use : getOperation()->getOpOperands()) {
    bool isOfInput = use.getOperandNumber() < 2;
    QTensorType type = getTensorType(use.get());
    // contract_blocks_c2
    if (&use != &getInputMutable() && &use != &getCodesMutable() &&
        !coversBlocks(type, isOfInput ? input : codes))
      return emitOpError() << "cannot take shape " << type.getAxes()
                           << " for the blocks of "
                           << (isOfInput ? input : codes).getAxes();
    auto &axes = rule.operands.emplace_back();
    for (auto [factor, axis] :
         llvm::zip_equal(isOfInput ? rows : outputs, type.getAxes()))
      axes.push_back({{factor},
                      axis.size == rule.factors[factor].size
                          ? AxisAccess::Direct
                          : AxisAccess::Broadcast});
  }
  return rule;
}

LogicalResult ContractBlocksOp::verify() {
  // contract_blocks_c3
  for (Value operand : getOperands()) {
    QTensorType type = getTensorType(operand);
    if (type.hasCodes()
            ? !type.getGrid().hasUnitSteps() || type.getGrid().zeroPoint != 0
            : !type.getElementType().isF32())
      return emitOpError(
                 "takes f32, or codes of eps 1 with no zero point, not ")
             << type;
  }
  if (!getInput().getType().hasCodes())
    return success();
  // contract_blocks_c4
  int64_t terms = getCodes().getType().getShape().back();
  Interval weights = getGrid(getCodes()).range +
                     getGrid(getZeroPoints()).range * Interval{-1, -1};
  Interval sums = getGrid(getInput()).range * weights * Interval{terms, terms};
  if (!Interval{INT32_MIN, INT32_MAX}.contains(sums))
    return emitOpError("has blocks whose sums may not fit in 32 bits");
  return success();
}

Grid ContractBlocksOp::inferGrid() { return Grid::none(); }

NDArray ContractBlocksOp::evaluate(OperandArrays arrays,
                                   const SymbolValues &symbols) {
  const NDArray &input = *arrays[0], &inputSteps = *arrays[1],
                &codes = *arrays[2], &zeroPoints = *arrays[3],
                &steps = *arrays[4];
  bool isExact = getInput().getType().hasCodes();
  int64_t numBlocks = codes.getShape()[1], numTerms = codes.getShape()[2];
  SmallVector<int64_t> row;
  return NDArray::tabulate(symbols.getShape(getType()), [&](Index index) {
    float result = 0;
    for (int64_t block : llvm::seq(numBlocks)) {
      row.assign(index.begin(), index.end() - 1);
      row.append({block, 0});
      std::array<int64_t, 3> column{index.back(), block, 0};
      double zeroPoint = zeroPoints.at(column), sum = 0;
      for (auto [x, code] : llvm::zip_equal(
               input.getValues().slice(input.flatten(row), numTerms),
               codes.getValues().slice(codes.flatten(column), numTerms)))
        sum = isExact ? sum + x * (code - zeroPoint)
                      : std::fma(toF32(x), toF32(code - zeroPoint), toF32(sum));
      result = std::fma(toF32(sum) * toF32(inputSteps.at(row)),
                        toF32(steps.at(column)), result);
    }
    return result;
  });
}
