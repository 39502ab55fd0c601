//===- Matmuls.cpp - Linear layers and batched matmuls --------------------===//

#include "qtensor/Import/Builder/Layers.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the last `count` of the letters that stand for batch axes.
static std::string getBatchLetters(int64_t count) {
  return StringRef("pqrstuvwabcd").take_back(count).str();
}

Value qtensor::emitLinear(Emitter &e, Value input, Value weight,
                          std::optional<Value> bias) {
  std::string rows =
      getBatchLetters(std::max<int64_t>(getTensorType(input).getRank() - 1, 0));
  Value result = e.contract(rows + "k,nk->" + rows + "n", input, weight);
  return bias ? e.add(result, *bias) : result;
}

Value qtensor::emitMatmul(Emitter &e, Value lhs, Value rhs) {
  std::array operands{lhs, rhs};
  std::array<std::string, 2> letters;
  SmallVector<Size> batch;
  for (Value operand : operands) {
    SmallVector<Size> sizes = getTensorType(operand).getSizes();
    sizes.truncate(sizes.size() - std::min<size_t>(sizes.size(), 2));
    if (sizes.size() > batch.size())
      batch.insert(batch.begin(), sizes.size() - batch.size(), 1);
    for (auto [all, own] :
         llvm::zip(llvm::reverse(batch), llvm::reverse(sizes)))
      all = own == 1 ? all : own;
  }

  // A batch axis that broadcasts is one that the operand does not have.
  std::string result = getBatchLetters(std::ssize(batch));
  for (auto [operand, own] : llvm::zip_equal(operands, letters)) {
    QTensorType type = getTensorType(operand);
    Ints broadcasting;
    for (int64_t axis = 0; axis < type.getRank() - 2; ++axis) {
      size_t position = batch.size() - (type.getRank() - 2) + axis;
      if (type.getSize(axis) == 1 && batch[position] != 1)
        broadcasting.push_back(axis);
      else
        own += result[position];
    }
    operand = e.squeeze(operand, broadcasting);
  }
  std::string rows = getTensorType(lhs).getRank() > 1 ? "m" : "";
  std::string columns = getTensorType(rhs).getRank() > 1 ? "n" : "";
  return e.contract(letters[0] + rows + "k," + letters[1] + "k" + columns +
                        "->" + result + rows + columns,
                    operands[0], operands[1]);
}
