//===- CUDATarget.h - The targets of NVIDIA's GPUs --------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_CUDA_CUDATARGET_H
#define QTENSOR_LIB_CODEGEN_TARGETS_CUDA_CUDATARGET_H

#include "qtensor/Codegen/Target.h"

namespace mlir::qtensor {

/// The bytes that one thread of a GPU can copy to shared memory at once. Their
/// address must be a multiple of their number.
constexpr int64_t kNarrowestCopy = 4, kWidestCopy = 16;

/// The buffers and sizes that a kernel can take, in 32,764 bytes.
constexpr unsigned kMaxParameters = 4095;

/// What a kind of GPU has beyond its instructions.
struct Chip {
  /// By LLVM's name.
  StringRef ptxVersion;
  /// The shared memory that blocks on one multiprocessor can count on.
  int64_t sharedBytes;
  /// That of the largest GPU of its kind, which a grid should fill.
  int64_t numMultiprocessors;
  /// Whether a kernel can start before the one in front of it ends.
  bool overlapsLaunches = false;
};

class CUDATarget final : public Target {
public:
  static constexpr StringRef kFamily = "cuda";

  CUDATarget(StringRef name, StringRef processor, ArrayRef<StringRef> features,
             ArrayRef<MatrixInstruction> instructions, const Chip &chip);

  const Chip chip;

  bool isDevice() const override { return true; }
  llvm::Expected<double> chooseTile(const LoopNest &nest, ContractionPlan &plan,
                                    bool isInBlock) const override;
  bool canFollow(const LoopNest &nest,
                 const ContractionPlan &plan) const override;

  void getDependentDialects(DialectRegistry &registry) const override;
  void buildKernels(OpPassManager &pm) const override;
  void buildLowering(OpPassManager &pm) const override;
  /// Both return PTX, which needs no CUDA toolkit.
  FailureOr<std::string> emitAssembly(ModuleOp module) const override;
  FailureOr<std::string> emitCode(ModuleOp module) const override;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_CUDA_CUDATARGET_H
