//===- DotKernel.h - A contraction with its sums in vectors -----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_DOTKERNEL_H
#define QTENSOR_LIB_CODEGEN_CPU_DOTKERNEL_H

#include "TileLoops.h"

namespace mlir::qtensor {

/// Loads the 32 bits at `address`, and repeats them in each of `lanes`. The
/// result has the element type of `memory`.
Value emitRepeatedLane(IndexBuilder &builder, Value memory, Value address,
                       int64_t lanes);

/// Emits a contraction as register tiles. Each step broadcasts a few adjacent
/// activations of a row to all lanes, and multiplies each lane's own weights. A
/// target whose instruction differs from that replaces the hooks.
class DotKernel {
public:
  DotKernel(const NestSite &site, const ContractionPlan &plan);
  DotKernel(const DotKernel &) = delete;
  DotKernel &operator=(const DotKernel &) = delete;
  virtual ~DotKernel() = default;

  void emit();

protected:
  /// Where the factors of one unit of a run are.
  struct Unit {
    Value weights;
    Value weightsAddress;
    /// From the first activation of a row.
    Value activationOffset;
  };

  /// Passes the packed weights, and whatever is derived from them.
  virtual Operand passWeights(PackedConstant &packed);
  /// Takes the sums of each row through all terms. They have whole registers.
  virtual RowVectors emitSums(TileMemory &memory, const RowVectors &sums);
  /// Takes `sums`, in the form that `emitSums` gave them, through one unit.
  virtual RowVectors emitUnit(TileMemory &memory, const Unit &unit,
                              const RowVectors &sums);

  /// Return the factors of a dot: step number `step` of `unit`, for all lanes.
  Value loadActivations(TileMemory &memory, const Unit &unit, size_t row,
                        int64_t step);
  Value loadWeights(const Unit &unit, int64_t step);

  const NestSite &site;
  const ContractionPlan &plan;
  IndexBuilder &b;
  Tiling tiling;
  TileOperands operands;

private:
  /// Whether the instruction takes each activation less 128, as a signed byte.
  bool flipsSign() const {
    return plan.instruction->factorBits == 8 && plan.hasUnsignedActivation &&
           plan.instruction->activations == Signs::Signed;
  }
  RowVectors emitInterleavedSums(TileMemory &memory, const RowVectors &sums);
  RowVectors emitReduction(TileMemory &memory, RowVectors sums);

  /// What sums then fall short by: 128 times each lane's weights.
  std::optional<Operand> shortfall;
  /// If this is set, the tile fetches part of the next panel as it goes.
  std::optional<PanelPart> part;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_DOTKERNEL_H
