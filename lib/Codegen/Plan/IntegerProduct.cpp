//===- IntegerProduct.cpp - A sum of products of integers -----------------===//

#include "IntegerProduct.h"

#include "../Combiner.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::qtensor;

static std::optional<Factor> matchFactor(Value factor, Value element) {
  std::optional<int64_t> zeroPoint = 0;
  if (auto centred = factor.getDefiningOp<arith::SubIOp>()) {
    zeroPoint = getConstantIntValue(centred.getRhs());
    factor = centred.getLhs();
  }
  Operation *extend = factor.getDefiningOp();
  if (zeroPoint && isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(extend))
    factor = extend->getOperand(0);
  if (!zeroPoint || factor != element)
    return std::nullopt;
  return Factor{element.getType().getIntOrFloatBitWidth(),
                isa_and_present<arith::ExtUIOp>(extend), *zeroPoint};
}

std::optional<IntegerProduct> IntegerProduct::match(linalg::LinalgOp op) {
  auto sum = dyn_cast_if_present<arith::AddIOp>(findCombiner(op));
  if (!sum || !sum.getType().isInteger(32) || op.getNumDpsInputs() != 2 ||
      op.getBlock()->getNumArguments() != 3)
    return std::nullopt;
  Block::BlockArgListType elements = op.getBlock()->getArguments();
  auto product = sum->getOperand(sum.getLhs() == elements.back() ? 1 : 0)
                     .getDefiningOp<arith::MulIOp>();
  if (!product)
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    auto first = matchFactor(product->getOperand(side), elements[0]);
    auto second = matchFactor(product->getOperand(1 - side), elements[1]);
    if (first && second)
      return IntegerProduct{{*first, *second}};
  }
  return std::nullopt;
}

bool IntegerProduct::splitsIntoBytes() const {
  return llvm::all_of(factors, [](Factor factor) {
    return (factor.bits == 8 || factor.bits == 16) &&
           std::abs(factor.zeroPoint) <= UINT16_MAX;
  });
}

bool IntegerProduct::suits(const MatrixInstruction &instruction,
                           unsigned weights) const {
  auto hasSign = [](Factor factor, Signs signs) {
    return signs != (factor.isUnsigned ? Signs::Signed : Signs::Unsigned);
  };
  if (instruction.splitsFactors)
    return splitsIntoBytes();
  unsigned bits = instruction.factorBits;
  Factor activation = factors[1 - weights], weight = factors[weights];
  // A signed instruction takes unsigned bytes less 128.
  return !hasZeroPoint() &&
         (activation.isUnsignedByte() ||
          (activation.bits == bits &&
           hasSign(activation, instruction.activations))) &&
         weight.bits <= bits && hasSign(weight, instruction.weights);
}
