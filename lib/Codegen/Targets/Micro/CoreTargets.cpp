//===- CoreTargets.cpp - Cortex-M4, Cortex-M55 and RV32IMC ----------------===//

#include "../Targets.h"
#include "ObjectTarget.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qtensor;

static Value callWordIntrinsic(ImplicitLocOpBuilder &builder, StringRef name,
                               ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(builder, builder.getI32Type(),
                                       builder.getStringAttr(name), operands)
      .getResult(0);
}

static Value emitConstantWord(ImplicitLocOpBuilder &builder, int64_t value) {
  return builder.create<arith::ConstantIntOp>(value, 32);
}

namespace {
class CortexMTarget : public ObjectTarget {
protected:
  using ObjectTarget::ObjectTarget;

  void initializeBackEnd() const final {
    static std::once_flag initialized;
    std::call_once(initialized, [] {
      LLVMInitializeARMTargetInfo();
      LLVMInitializeARMTarget();
      LLVMInitializeARMTargetMC();
      LLVMInitializeARMAsmPrinter();
      LLVMInitializeARMAsmParser();
    });
  }

  /// No float is passed. This value of Tag_ABI_VFP_args tells a linker that the
  /// object suits both the soft and the hard ABI.
  void adjustFunction(llvm::Function &function) const override {
    function.getParent()->setModuleInlineAsm(".eabi_attribute 28, 3");
  }
};

/// The DSP extension widens the even or the odd bytes of a register to halves,
/// and adds two products of those at once.
class CortexM4Target final : public CortexMTarget {
public:
  CortexM4Target()
      : CortexMTarget({.name = "mcu:cortex-m4",
                       .status = TargetStatus::Unproven,
                       .triple = "thumbv7em-none-eabi",
                       .processor = "cortex-m4",
                       .features = kFeatures,
                       .instructions = kDualMultiply,
                       .hasCacheSets = false},
                      {.sums = 4}) {}

  int64_t getLoadCost() const override { return 3; }

  SmallVector<Value> emitFactors(ImplicitLocOpBuilder &builder, Value codes,
                                 bool isUnsigned) const override {
    Value word = LLVM::BitcastOp::create(builder, builder.getI32Type(), codes);
    Value rotated = callWordIntrinsic(
        builder, "llvm.fshr", {word, word, emitConstantWord(builder, 8)});
    StringRef widen = isUnsigned ? "llvm.arm.uxtb16" : "llvm.arm.sxtb16";
    return {callWordIntrinsic(builder, widen, word),
            callWordIntrinsic(builder, widen, rotated)};
  }

  Value emitDot(ImplicitLocOpBuilder &builder, ValueRange activations,
                ValueRange weights, Value sum) const override {
    for (auto [lhs, rhs] : llvm::zip_equal(activations, weights))
      sum = callWordIntrinsic(builder, "llvm.arm.smlad", {lhs, rhs, sum});
    return sum;
  }

private:
  // The floating-point unit is optional.
  static constexpr std::array<StringRef, 1> kFeatures{"-fpregs"};
  static constexpr MatrixInstruction kDualMultiply{.name = "smlad",
                                                   .columns = 1,
                                                   .depth = 4,
                                                   .activations = Signs::Either,
                                                   .weights = Signs::Either,
                                                   .adjacentTerms = 4,
                                                   .cycles = 2};
};

/// Returns Helium's dot across a vector. With fewer than 16 terms, loads widen
/// the bytes, so their sign is free.
constexpr MatrixInstruction describeHeliumDot(StringRef name, int64_t depth) {
  return {.name = name,
          .columns = 1,
          .depth = depth,
          .activations = depth == 16 ? Signs::Signed : Signs::Either,
          .adjacentTerms = depth,
          .cycles = 1};
}

class CortexM55Target final : public CortexMTarget {
public:
  CortexM55Target()
      : CortexMTarget(
            {.name = "mcu:cortex-m55",
             .status = TargetStatus::Unproven,
             .triple = "thumbv8.1m.main-none-eabi",
             .processor = "cortex-m55",
             .features = kFeatures,
             .instructions = kDots,
             .hasCacheSets = false},

            // A longer round would outrun the offsets that its loads can have.
            {.sums = 4, .lanes = 4, .roundInstructions = 80}) {}

  SmallVector<Value> emitFactors(ImplicitLocOpBuilder &builder, Value codes,
                                 bool isUnsigned) const override {
    auto bytes = cast<VectorType>(codes.getType());
    Type full =
        bytes.clone(builder.getIntegerType(128 / bytes.getNumElements()));
    if (full == bytes)
      return {codes};
    return {isUnsigned
                ? arith::ExtUIOp::create(builder, full, codes).getResult()
                : arith::ExtSIOp::create(builder, full, codes)};
  }

  Value emitDot(ImplicitLocOpBuilder &builder, ValueRange activations,
                ValueRange weights, Value sum) const override {
    // It is not unsigned, does not subtract, and exchanges no lanes.
    Value no = emitConstantWord(builder, 0);
    return callWordIntrinsic(
        builder, "llvm.arm.mve.vmldava",
        {no, no, no, sum, activations.front(), weights.front()});
  }

  /// A load of words reaches four times as far from its pointer as one of
  /// bytes, and LLVM counts its pointers by the type that is loaded.
  void adjustFunction(llvm::Function &function) const override {
    CortexMTarget::adjustFunction(function);
    llvm::IRBuilder<> b(function.getContext());
    llvm::Type *bytes = llvm::FixedVectorType::get(b.getInt8Ty(), 16);
    for (llvm::Instruction &instruction :
         llvm::make_early_inc_range(llvm::instructions(function))) {
      auto *load = dyn_cast<llvm::LoadInst>(&instruction);
      if (!load || load->getType() != bytes || load->getAlign() < 4)
        continue;
      b.SetInsertPoint(load);
      llvm::Value *words =
          b.CreateAlignedLoad(llvm::FixedVectorType::get(b.getInt32Ty(), 4),
                              load->getPointerOperand(), load->getAlign());
      load->replaceAllUsesWith(b.CreateBitCast(words, bytes));
      load->eraseFromParent();
    }
  }

private:
  // Helium for integers comes with or without a floating-point unit.
  static constexpr std::array<StringRef, 2> kFeatures{"-vfp2sp", "+mve"};
  static constexpr std::array kDots{describeHeliumDot("vmladav.s8", 16),
                                    describeHeliumDot("vmladav.s16", 8),
                                    describeHeliumDot("vmladav.s32", 4)};
};

class RV32Target final : public ObjectTarget {
public:
  RV32Target()
      : ObjectTarget(
            {.name = "mcu:rv32imc",
             .status = TargetStatus::Unproven,
             .triple = "riscv32-unknown-elf",
             .processor = "generic-rv32",
             .features = kFeatures,
             .instructions = kMultiply,
             .hasCacheSets = false},

            // LLVM would regroup the sums of a longer round, and spill them.
            {.sums = 12, .roundInstructions = 0}) {}

private:
  void initializeBackEnd() const override {
    static std::once_flag initialized;
    std::call_once(initialized, [] {
      LLVMInitializeRISCVTargetInfo();
      LLVMInitializeRISCVTarget();
      LLVMInitializeRISCVTargetMC();
      LLVMInitializeRISCVAsmPrinter();
    });
  }

  static constexpr std::array<StringRef, 2> kFeatures{"+m", "+c"};
};
} // namespace

SmallVector<const Target *> qtensor::getMicroTargets() {
  static const CortexM4Target m4;
  static const CortexM55Target m55;
  static const RV32Target rv32;
  return {getCTarget(), &rv32, &m4, &m55};
}
