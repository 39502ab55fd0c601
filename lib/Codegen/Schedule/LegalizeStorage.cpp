//===- LegalizeStorage.cpp - Hold halves and nibbles in integers ----------===//

#include "qtensor/Codegen/Passes.h"
#include "qtensor/Support/TypedArray.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_LEGALIZESTORAGEPASS
#include "qtensor/Codegen/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// Arithmetic on the 32 bits of an f32.
class BitBuilder : public ImplicitLocOpBuilder {
public:
  explicit BitBuilder(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  /// These take or give the bits of a `format`, as an i16.
  Value widen(Value half, Type format);
  Value narrow(Value value, Type format);

private:
  static constexpr uint32_t kInfinity = 0x7F800000, kHalfInfinity = 0x7C00;
  /// The bits of an f32's fraction that an f16 lacks.
  static constexpr uint32_t kDropped = 13;

  Value emitWord(uint32_t bits) {
    return arith::ConstantOp::create(
        *this, getIntegerAttr(getI32Type(), APInt(32, bits)));
  }
  template <typename OpTy>
  Value with(Value word, uint32_t constant) {
    return OpTy::create(*this, word, emitWord(constant));
  }
  /// Applies a float op to the f32 whose bits are `word`.
  template <typename OpTy>
  Value withFloat(Value word, float constant) {
    Value lhs = arith::BitcastOp::create(*this, getF32Type(), word);
    Value rhs = arith::ConstantOp::create(*this, getF32FloatAttr(constant));
    return arith::BitcastOp::create(*this, getI32Type(),
                                    OpTy::create(*this, lhs, rhs));
  }
  Value selectIfBelow(Value word, uint32_t limit, Value below,
                      Value otherwise) {
    Value isBelow = arith::CmpIOp::create(*this, arith::CmpIPredicate::slt,
                                          word, emitWord(limit));
    return arith::SelectOp::create(*this, isBelow, below, otherwise);
  }
  /// Shifts right, and rounds to the nearest, with ties going to even.
  Value dropBits(Value word, uint32_t count) {
    Value isOdd = with<arith::AndIOp>(with<arith::ShRUIOp>(word, count), 1);
    Value bias = with<arith::AddIOp>(isOdd, (1 << (count - 1)) - 1);
    return with<arith::ShRUIOp>(arith::AddIOp::create(*this, word, bias),
                                count);
  }
};
} // namespace

Value BitBuilder::widen(Value half, Type format) {
  Value bits = arith::ExtUIOp::create(*this, getI32Type(), half);
  if (format.isBF16())
    return arith::BitcastOp::create(*this, getF32Type(),
                                    with<arith::ShLIOp>(bits, 16));
  Value sign = with<arith::ShLIOp>(with<arith::AndIOp>(bits, 0x8000), 16);
  Value moved =
      with<arith::ShLIOp>(with<arith::AndIOp>(bits, 0x7FFF), kDropped);
  // The product changes the exponent's bias, and is exact for subnormals too.
  Value finite = withFloat<arith::MulFOp>(moved, 0x1p112F);
  Value magnitude = selectIfBelow(moved, kHalfInfinity << kDropped, finite,
                                  with<arith::OrIOp>(moved, kInfinity));
  return arith::BitcastOp::create(*this, getF32Type(),
                                  arith::OrIOp::create(*this, magnitude, sign));
}

Value BitBuilder::narrow(Value value, Type format) {
  Value bits = arith::BitcastOp::create(*this, getI32Type(), value);
  Value sign = with<arith::AndIOp>(with<arith::ShRUIOp>(bits, 16), 0x8000);
  Value magnitude = with<arith::AndIOp>(bits, 0x7FFFFFFF);
  Value rounded;
  if (format.isBF16()) {
    rounded = dropBits(magnitude, 16);
  } else {
    constexpr uint32_t kBiasChange = 112 << 23, kLeastNormal = 113 << 23;
    Value normal =
        dropBits(with<arith::SubIOp>(magnitude, kBiasChange), kDropped);
    // The last bit of a sum with 0.5 is worth as much as that of a subnormal.
    Value subnormal =
        with<arith::AndIOp>(withFloat<arith::AddFOp>(magnitude, 0.5F), 0x7FF);
    rounded = selectIfBelow(magnitude, kLeastNormal, subnormal,
                            with<arith::MinSIOp>(normal, kHalfInfinity));
  }
  rounded = selectIfBelow(magnitude, kInfinity + 1, rounded,
                          emitWord(format.isBF16() ? 0x7FC0 : 0x7E00));
  return arith::TruncIOp::create(*this, getI16Type(),
                                 arith::OrIOp::create(*this, rounded, sign));
}

static bool isHalfFloat(Type type) { return type.isF16() || type.isBF16(); }

/// Returns the type that holds `type`, which is mostly itself.
static Type getHolder(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.clone(getHolder(tensor.getElementType()));
  if (isHalfFloat(type))
    return IntegerType::get(type.getContext(), 16);
  return type.isInteger(4) ? IntegerType::get(type.getContext(), 8) : type;
}

static bool needsHolder(Type type) { return getHolder(type) != type; }

static FailureOr<TypedAttr> getHeldValue(arith::ConstantOp op) {
  Type holder = getHolder(getElementTypeOrSelf(op.getType()));
  if (auto real = dyn_cast<FloatAttr>(op.getValue()))
    return {IntegerAttr::get(holder, real.getValue().bitcastToAPInt())};
  if (auto integer = dyn_cast<IntegerAttr>(op.getValue()))
    return {IntegerAttr::get(holder, integer.getValue().sext(8))};
  auto elements = cast<ElementsAttr>(op.getValue());
  if (failed(
          TypedArray::verifyAttr(elements, [&] { return op.emitOpError(); })))
    return failure();
  TypedArray array = TypedArray::fromAttr(elements);
  array = isHalfFloat(array.getElementType()) ? array.bitcast(holder)
                                              : array.convert(holder);
  return cast<TypedAttr>(array.toAttr());
}

/// Whether `op` is as right for holders as for the values that they hold.
static bool worksOnHolders(Operation *op) {
  if (auto narrowing = dyn_cast<arith::TruncIOp>(op))
    return narrowing.hasNoSignedWrap();
  return !llvm::is_contained(
             {"arith", "math"},
             std::string_view(op->getName().getDialectNamespace())) ||
         isa<arith::CmpIOp, arith::ExtSIOp, arith::MaxSIOp, arith::MinSIOp,
             arith::SelectOp, arith::SIToFPOp>(op);
}

/// Changes what `op` computes, but leaves all types to the caller.
static LogicalResult legalizeArithmetic(Operation *op) {
  if (llvm::none_of(op->getOperandTypes(), needsHolder) &&
      llvm::none_of(op->getResultTypes(), needsHolder))
    return success();
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    FailureOr<TypedAttr> value = getHeldValue(constant);
    if (succeeded(value))
      constant.setValueAttr(*value);
    return value;
  }
  Value replacement;
  if (auto widening = dyn_cast<arith::ExtFOp>(op);
      widening && widening.getType().isF32()) {
    replacement =
        BitBuilder(op).widen(widening.getIn(), widening.getIn().getType());
  } else if (auto narrowing = dyn_cast<arith::TruncFOp>(op);
             narrowing && narrowing.getIn().getType().isF32() &&
             !narrowing.getRoundingmode()) {
    replacement = BitBuilder(op).narrow(narrowing.getIn(), narrowing.getType());
  } else if (!worksOnHolders(op)) {
    return op->emitOpError(
        "cannot compute in f16, bf16 or i4, which only store "
        "values; convert them to f32 or a wider integer first");
  } else if (isa<arith::ExtSIOp, arith::TruncIOp>(op) &&
             getHolder(op->getOperand(0).getType()) ==
                 getHolder(op->getResult(0).getType())) {
    replacement = op->getOperand(0);
  }
  if (replacement) {
    op->getResult(0).replaceAllUsesWith(replacement);
    op->erase();
  }
  return success();
}

namespace {
struct LegalizeStorage final
    : qtensor::impl::LegalizeStoragePassBase<LegalizeStorage> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                              function.getResultTypes())) {
      if (needsHolder(type)) {
        emitError(function.getLoc())
            << "inputs and results cannot be of f16, bf16 or i4, but one is "
            << type;
        return signalPassFailure();
      }
    }
    // Going backwards, each op still sees the types that its operands had.
    WalkResult walked = function.walk<WalkOrder::PostOrder, ReverseIterator>(
        [](Operation *op) -> WalkResult { return legalizeArithmetic(op); });
    if (walked.wasInterrupted())
      return signalPassFailure();
    auto retype = [](ValueRange values) {
      for (Value value : values)
        value.setType(getHolder(value.getType()));
    };
    function.walk([&](Operation *op) { retype(op->getResults()); });
    function.walk([&](Block *block) { retype(block->getArguments()); });
  }
};
} // namespace
