//===- ArmTargets.cpp - The targets of AArch64 ----------------------------===//

#include "../../CPU/Instructions.h"
#include "../../EmitLLVM.h"
#include "../Targets.h"
#include "MatrixKernel.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ArmNeon/ArmNeonDialect.h"
#include "mlir/Target/LLVMIR/Dialect/ArmNeon/ArmNeonToLLVMIRTranslation.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qtensor;

//===----------------------------------------------------------------------===//
// Descriptions
//===----------------------------------------------------------------------===//

constexpr StringRef kNEONFeatures[] = {"neon", "dotprod"};
constexpr StringRef kI8MMFeatures[] = {"neon", "dotprod", "i8mm"};

/// Widening multiplications, and an addition of pairs.
constexpr MatrixInstruction kWordProducts{.name = "smull",
                                          .columns = 4,
                                          .depth = 2,
                                          .factorBits = 16,
                                          .activations = Signs::Signed,
                                          .adjacentTerms = 2,
                                          .takesComputedWeights = true,
                                          .cycles = 1};

constexpr MatrixInstruction kNEONInstructions[] = {
    {.name = "sdot",
     .columns = 4,
     .depth = 4,
     .activations = Signs::Signed,
     .adjacentTerms = 4,
     .cycles = 0.25},
    kWordProducts};
constexpr MatrixInstruction kI8MMInstructions[] = {{.name = "usdot",
                                                    .columns = 4,
                                                    .depth = 4,
                                                    .adjacentTerms = 4,
                                                    .cycles = 0.25},
                                                   {.name = "usmmla",
                                                    .rows = 2,
                                                    .columns = 2,
                                                    .depth = 8,
                                                    .adjacentTerms = 8,
                                                    .cycles = 0.25},
                                                   kNEONInstructions[0],
                                                   kWordProducts};

constexpr Core kNEONCore{.vectorBytes = 16,
                         .numRegisters = 32,
                         .minAccumulators = 8,
                         .maxAccumulators = 24};

namespace {
class ArmTarget final : public CPUTarget {
public:
  ArmTarget(StringRef name, ArrayRef<StringRef> features,
            ArrayRef<MatrixInstruction> instructions)
      : CPUTarget({.name = name,
                   .triple = "aarch64-unknown-linux-gnu",
                   .processor = "generic",
                   .features = features,
                   .instructions = instructions},
                  kNEONCore) {}

  void emitContraction(const NestSite &site,
                       const ContractionPlan &plan) const override {
    if (plan.instruction->rows == 1)
      CPUTarget::emitContraction(site, plan);
    else
      arm::emitMatrixTiles(site, plan);
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    registerArmNeonDialectTranslation(registry);
  }
  Value selectDot(ImplicitLocOpBuilder &b, Operation *dot,
                  ValueRange operands) const override;
  Value selectLookup(ImplicitLocOpBuilder &b, Value table,
                     Value positions) const override;

protected:
  std::unique_ptr<llvm::TargetMachine> createMachine() const override;
  void adjustFunction(llvm::Function &function) const override;
};
} // namespace

SmallVector<const Target *> qtensor::getArmTargets() {
  static const ArmTarget targets[] = {
      {"cpu:neon", kNEONFeatures, kNEONInstructions},
      {"cpu:i8mm", kI8MMFeatures, kI8MMInstructions}};
  return llvm::to_vector_of<const Target *>(llvm::make_pointer_range(targets));
}

//===----------------------------------------------------------------------===//
// Instructions
//===----------------------------------------------------------------------===//

Value ArmTarget::selectDot(ImplicitLocOpBuilder &b, Operation *dot,
                           ValueRange operands) const {
  auto op = dyn_cast<exec::DotOp>(dot);
  if (!op || !getElementTypeOrSelf(op.getLhs()).isInteger(8) ||
      !(op.getIsSigned() || findInstruction("usdot")))
    return {};
  Value lhs = operands[0], rhs = operands[1], sums = operands[2];
  return callIntrinsic(b,
                       op.getIsSigned() ? "llvm.aarch64.neon.sdot"
                                        : "llvm.aarch64.neon.usdot",
                       sums.getType(), {sums, lhs, rhs});
}

/// The bytes of a NEON register. One instruction reads four as a table.
constexpr int64_t kNEONBytes = 16;

/// Looks up one register of `positions`. A lane that lies outside one part of
/// the table keeps what it has.
static Value emitTableReads(ImplicitLocOpBuilder &b, Value table,
                            Value positions) {
  Type type = positions.getType();
  Value found = positions;
  for (int64_t first = 0; first < getVectorType(table).getNumElements();
       first += 4 * kNEONBytes) {
    SmallVector<Value> operands{found};
    for (int64_t part : llvm::seq(4))
      operands.push_back(
          takeLanes(b, table, first + part * kNEONBytes, kNEONBytes));
    operands.push_back(arith::SubIOp::create(
        b, positions,
        createScalarOrSplatConstant(b, b.getLoc(), type, APInt(8, first))));
    found = callIntrinsic(b, "llvm.aarch64.neon.tbx4", type, operands);
  }
  return found;
}

Value ArmTarget::selectLookup(ImplicitLocOpBuilder &b, Value table,
                              Value positions) const {
  return mapParts(b, positions, kNEONBytes,
                  [&](Value part) { return emitTableReads(b, table, part); });
}

std::unique_ptr<llvm::TargetMachine> ArmTarget::createMachine() const {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  return qtensor::createMachine(*this, features, llvm::Reloc::PIC_);
}

/// LLVM 21 has a shortcut on AArch64 for storing three truncated bytes, which
/// is wrong if they had more than 32 bits. It leaves a volatile store alone.
void ArmTarget::adjustFunction(llvm::Function &function) const {
  CPUTarget::adjustFunction(function);
  auto *threeBytes = llvm::FixedVectorType::get(
      llvm::Type::getInt8Ty(function.getContext()), 3);
  for (llvm::Instruction &instruction : llvm::instructions(function))
    if (auto *store = dyn_cast<llvm::StoreInst>(&instruction);
        store && store->getValueOperand()->getType() == threeBytes)
      store->setVolatile(true);
}
