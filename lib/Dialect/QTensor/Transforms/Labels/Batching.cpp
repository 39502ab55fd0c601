//===- Batching.cpp - Run an op for all values of dims --------------------===//

#include "Batching.h"

#include "../DeclaredGrids.h"

using namespace mlir;
using namespace mlir::qtensor;

SmallVector<Value> qtensor::uniteDims(ArrayRef<Batched> operands) {
  SetVector<Value> dims;
  for (const Batched &operand : operands)
    dims.insert_range(operand.dims);
  for (const Batched &operand : operands)
    if (operand.dims.size() == dims.size())
      return operand.dims;
  return llvm::to_vector(dims);
}

std::string qtensor::getPositionLetters(Lettering<Label> &lettering,
                                        int64_t count) {
  return lettering.getAll(llvm::seq(count));
}

namespace {

class Batcher {
public:
  Batcher(Operation *op, ArrayRef<Batched> operands, const DimSizes &sizes)
      : b(op), op(op), operands(operands), sizes(sizes),
        dims(uniteDims(operands)) {}

  Batched run();

private:
  SmallVector<Size> getSizes(ArrayRef<Value> some) const {
    return llvm::map_to_vector(some, [&](Value dim) { return sizes.at(dim); });
  }
  /// Returns the sizes of `dims`, and then those of `positional`.
  SmallVector<Size> getBatchedSizes(Value positional) const {
    SmallVector<Size> all = getSizes(dims);
    llvm::append_range(all, getTensorType(positional).getSizes());
    return all;
  }

  Value align(unsigned operand);
  Value expand(unsigned operand);
  Value batchByLeadingAxes();
  Value batchContraction(ContractOp contract);
  Value batchConvolution(ConvOp conv);
  Value continueConvolution();

  TensorBuilder b;
  Operation *op;
  ArrayRef<Batched> operands;
  const DimSizes &sizes;
  SmallVector<Value> dims;
};

} // namespace

/// Returns an operand with all of `dims`, of size 1 where it lacks them.
Value Batcher::align(unsigned operand) {
  Lettering<Label> lettering;
  std::string positional = getPositionLetters(
      lettering, getTensorType(op->getOperand(operand)).getRank());
  return operands[operand]
      .toFactor(lettering, positional)
      .alignTo(b, lettering.getAll(dims) + positional);
}

/// Likewise, and repeats it along those.
Value Batcher::expand(unsigned operand) {
  return b.broadcastTo(align(operand),
                       getBatchedSizes(op->getOperand(operand)));
}

/// Most ops treat leading axes as a batch already.
Value Batcher::batchByLeadingAxes() {
  SmallVector<Value> aligned;
  for (unsigned index : llvm::seq(op->getNumOperands()))
    aligned.push_back(op->hasTrait<Broadcasts>() ? align(index)
                                                 : expand(index));
  if (llvm::is_contained(aligned, Value()))
    return {};
  QTensorType old = getTensorType(op->getResult(0));
  SmallVector<Axis> axes = getUnnamedAxes(getSizes(dims));
  llvm::append_range(axes, old.getAxes());
  auto type = QTensorType::getChecked(
      [&] { return b.emitError(); }, op->getContext(), ArrayRef(axes),
      old.getElementType(), shiftAxes(old.getGrid(), std::ssize(dims)));
  if (!type)
    return {};
  Operation *clone = OpBuilder(op).clone(*op);
  clone->setOperands(aligned);
  clone->getResult(0).setType(type);
  cast<BatchableOpInterface>(clone).shiftAxes(std::ssize(dims));
  return clone->getResult(0);
}

Value Batcher::batchContraction(ContractOp contract) {
  auto [lhs, rhs, result] = contract.getLetters();
  Lettering<Label> lettering;
  auto toFactor = [&](const Batched &operand, StringRef letters) {
    return operand.toFactor(
        lettering, lettering.getAll(Ints(letters.begin(), letters.end())));
  };
  SmallVector<Factor> both{toFactor(operands[0], lhs),
                           toFactor(operands[1], rhs)};
  return emitEinsum(b, std::move(both), toFactor({{}, dims}, result).letters);
}

/// Dims of the weight become groups, and the others join the batch axis.
Value Batcher::batchConvolution(ConvOp conv) {
  ArrayRef<Value> weightDims = operands[1].dims;
  llvm::erase_if(
      dims, [&](Value dim) { return llvm::is_contained(weightDims, dim); });
  int64_t numOuter = std::ssize(dims),
          numDims = numOuter + std::ssize(weightDims);
  Size batch = getProduct(getSizes(dims));
  Size groups = getProduct(getSizes(weightDims));
  if (!groups.isStatic())
    return b.fail("the weight of a convolution cannot have a dim whose size is "
                  "chosen at run time");
  llvm::append_range(dims, weightDims);

  auto scale = [](Value tensor, Size first, Size second) {
    SmallVector<Size> scaled = getTensorType(tensor).getSizes();
    scaled[0] = scaled[0] * first;
    scaled[1] = scaled[1] * second;
    return scaled;
  };
  Value input = b.reshape(b.moveAxis(expand(0), numDims, numOuter),
                          scale(conv.getInput(), batch, groups));
  Value weight =
      b.reshape(operands[1].value, scale(conv.getWeight(), groups, 1));
  Value result = b.conv(input, weight,
                        {Ints(conv.getStrides()), Ints(conv.getDilations()),
                         Ints(conv.getPadLow()), Ints(conv.getPadHigh())},
                        conv.getGroups() * groups.getStatic());
  SmallVector<Size> split = getBatchedSizes(conv);
  std::rotate(split.begin() + numOuter, split.begin() + numDims,
              split.begin() + numDims + 1);
  return b.moveAxis(b.reshape(result, split), numOuter, numDims);
}

/// Adds a bias while the dims are still in the batch axis, since a reshape in
/// between would keep it out of the convolution's epilogue.
Value Batcher::continueConvolution() {
  auto unfold = operands.front().value.getDefiningOp<ReshapeOp>();
  if (!isa<AddOp>(op) || !unfold ||
      !unfold.getInput().getDefiningOp<ConvOp>() ||
      !op->getOperand(0).getDefiningOp<ConvOp>() || !operands[1].dims.empty())
    return {};
  SmallVector<Size> own = getTensorType(op->getResult(0)).getSizes();
  if (getTensorType(op->getOperand(1)).getSize(0) != 1 ||
      own != getTensorType(op->getOperand(0)).getSizes() ||
      own[1] != unfold.getInput().getType().getSize(1))
    return {};
  return b.reshape(b.create<AddOp>(unfold.getInput(), operands[1].value),
                   unfold.getType().getSizes());
}

Batched Batcher::run() {
  Value result;
  if (hasAnyTrait<IsContraction>(op) &&
      getTensorType(op->getResult(0)).hasCodes())
    op->emitOpError("cannot be batched over dims once it works on codes");
  else if (auto contract = dyn_cast<ContractOp>(op))
    result = batchContraction(contract);
  else if (auto conv = dyn_cast<ConvOp>(op))
    result = batchConvolution(conv);
  else if (Value biased = continueConvolution())
    result = biased;
  else if (isa<BatchableOpInterface>(op))
    result = batchByLeadingAxes();
  else
    op->emitOpError("cannot be batched over dims");
  return {result, dims};
}

Batched qtensor::batchOp(Operation *op, ArrayRef<Batched> operands,
                         const DimSizes &sizes) {
  return Batcher(op, operands, sizes).run();
}
