//===- WinogradPlan.h - When fewer products pay -----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_X86_WINOGRADPLAN_H
#define QTENSOR_LIB_CODEGEN_TARGETS_X86_WINOGRADPLAN_H

#include "../../CPU/CPUTarget.h"
#include "../../Plan/ContractionPlan.h"

namespace mlir::qtensor::x86 {

/// How a 3x3 convolution of stride 1 runs by Winograd's method. A patch of
/// inputs becomes as many points. Each point is multiplied by weights of its
/// own, and the sums of all points become a smaller patch of outputs. That
/// takes 16 products for 2x2 outputs, or 36 for 4x4, in place of 9 for each.
///
/// It is exact. The weights are scaled to integers, and the sums wrap, so the
/// outputs are right modulo 2^32 but for that scale. Its odd part has an
/// inverse, and the rest costs high bits that the weights prove to be unused.
struct WinogradPlan {
  /// The channels of a register of points, and so of two of sums: a block.
  int64_t lanes;

  /// The outputs along each side of a patch.
  int64_t side;
  /// Indices of accesses.
  unsigned activation;
  unsigned weights;
  /// Down and across: the loops of the outputs, and those of the taps.
  std::array<unsigned, 2> pixelLoops;
  std::array<unsigned, 2> tapLoops;
  /// The loops of the input's channels, and of the output's.
  unsigned channelLoop;
  unsigned laneLoop;
  SmallVector<unsigned> imageLoops;

  /// The patches of a register tile.
  int64_t rows = 1;
  /// The patches that a thread transforms at once. It is a multiple of `rows`.
  int64_t patchesPerChunk = 1;

  int64_t getInputSide() const { return side + 2; }
  int64_t countPoints() const { return getInputSide() * getInputSide(); }
  /// Returns the factor that the transformed weights put on the outputs.
  uint32_t getScale() const { return side == 2 ? 2 * 2 : 24 * 24; }

  Size countPatches(const LoopNest &nest) const;
  int64_t countBlocks(const LoopNest &nest) const;
  /// Returns the pairs of input channels.
  int64_t countSteps(const LoopNest &nest) const;
};

/// Turns `plan`, whose steps take `stepCycles` for each vector of sums, into
/// one for Winograd's method on the dot of `words`, if that is exact and
/// faster.
void chooseWinograd(const LoopNest &nest, ContractionPlan &plan,
                    double stepCycles, const MatrixInstruction &words,
                    const Core &core);

/// Returns what `chooseWinograd` has recorded in `plan`, if anything.
std::optional<WinogradPlan> getWinogradPlan(const LoopNest &nest,
                                            const ContractionPlan &plan);

/// Whether `plan` gives exact sums, and has room on the stack.
bool isSound(const LoopNest &nest, const WinogradPlan &plan);

/// Returns words in the layout `[block][point][step][lane][2]`.
ElementsAttr transformWeights(const LoopNest &nest, const WinogradPlan &plan);

} // namespace mlir::qtensor::x86

#endif // QTENSOR_LIB_CODEGEN_TARGETS_X86_WINOGRADPLAN_H
