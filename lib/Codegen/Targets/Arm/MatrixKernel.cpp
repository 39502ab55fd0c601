//===- MatrixKernel.cpp - Contractions on `usmmla` ------------------------===//

#include "MatrixKernel.h"

#include "../../CPU/DotKernel.h"
#include "../../CPU/Instructions.h"

#include "mlir/Dialect/ArmNeon/ArmNeonDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// The sums are one register for each pair of columns of each pair of rows. An
/// odd last row is paired with itself.
class MatrixKernel final : public DotKernel {
public:
  using DotKernel::DotKernel;

protected:
  RowVectors emitSums(TileMemory &memory, const RowVectors &sums) override;
  RowVectors emitUnit(TileMemory &memory, const Unit &unit,
                      const RowVectors &sums) override;

private:
  int64_t countColumnPairs() const { return tiling.paddedLanes / 2; }
  Value concatenate(ArrayRef<Value> vectors);
};
} // namespace

/// The number of `vectors` is a power of 2.
Value MatrixKernel::concatenate(ArrayRef<Value> vectors) {
  if (vectors.size() == 1)
    return vectors.front();
  Value low = concatenate(vectors.take_front(vectors.size() / 2));
  Value high = concatenate(vectors.drop_front(vectors.size() / 2));
  return vector::ShuffleOp::create(
      b, low, high,
      llvm::to_vector(llvm::seq(2 * getVectorType(low).getNumElements())));
}

RowVectors MatrixKernel::emitSums(TileMemory &memory, const RowVectors &sums) {
  int64_t lanes = tiling.paddedLanes;
  RowVectors squares;
  for (size_t row = 0; row < sums.size(); row += 2)
    for (int64_t column = 0; column < lanes; column += 2)
      squares.push_back(vector::ShuffleOp::create(
          b, sums[row], sums[std::min(row + 1, sums.size() - 1)],
          ArrayRef{column, column + 1, lanes + column, lanes + column + 1}));
  squares = DotKernel::emitSums(memory, squares);

  RowVectors rows;
  for (int64_t row : llvm::seq(std::ssize(sums))) {
    ArrayRef<Value> own = ArrayRef(squares).slice(row / 2 * countColumnPairs(),
                                                  countColumnPairs());
    int64_t first = row % 2 * 2;
    SmallVector<Value> registers;
    for (size_t pair = 0; pair < own.size(); pair += 2)
      registers.push_back(vector::ShuffleOp::create(
          b, own[pair], own[pair + 1],
          ArrayRef{first, first + 1, first + 4, first + 5}));
    rows.push_back(concatenate(registers));
  }
  return rows;
}

RowVectors MatrixKernel::emitUnit(TileMemory &memory, const Unit &unit,
                                  const RowVectors &sums) {
  int64_t depth = plan.instruction->depth;
  const Operand &activation = operands.accesses[plan.activation];
  auto loadRow = [&](size_t row) -> Value {
    return vector::LoadOp::create(
        b, VectorType::get({depth}, b.getI8Type()), activation.memory,
        memory.getAddress(activation, std::min(row, memory.getNumRows() - 1),
                          {unit.activationOffset}));
  };
  // One load could serve two steps, but a full tile has no registers for that.
  SmallVector<Value> rowPairs;
  for (size_t row = 0; row < memory.getNumRows(); row += 2)
    rowPairs.push_back(concatenate({loadRow(row), loadRow(row + 1)}));

  // Each register of weights is used up before the next is loaded.
  RowVectors next = sums;
  for (int64_t pair : llvm::seq(countColumnPairs())) {
    Value weights = vector::LoadOp::create(
        b, VectorType::get({2 * depth}, b.getI8Type()), unit.weights,
        b.add(unit.weightsAddress, b.size(pair * 2 * depth)));
    for (auto [index, rows] : llvm::enumerate(rowPairs)) {
      Value &square = next[index * countColumnPairs() + pair];
      square = arm_neon::UsmmlaOp::create(b, square.getType(), square, rows,
                                          weights);
    }
  }
  return next;
}

void arm::emitMatrixTiles(const NestSite &site, const ContractionPlan &plan) {
  MatrixKernel(site, plan).emit();
}
