//===- Passes.td - Passes for CUDA -------------------------*- tablegen -*-===//

#ifndef QTENSOR_CODEGEN_TARGETS_CUDA_PASSES_TD
#define QTENSOR_CODEGEN_TARGETS_CUDA_PASSES_TD

include "qtensor/Codegen/TargetPass.td"

def GenerateCUDAKernelsPass
    : TargetPass<"qtensor-generate-cuda-kernels", "cuda"> {
  let summary = "Turn each kernel into the work of one GPU thread";
  let description = [{
    A contraction with a plan becomes an implicit matmul on tensor cores. Bytes
    reach those through shared memory, by asynchronous copies. Other factors,
    and weights with scales by block, are unpacked in each warp's registers. Any
    other store becomes a loop over register tiles, which the threads of the
    grid share. Each launch gets its grid, and each kernel takes its buffers and
    then the run-time sizes.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
    "::mlir::nvgpu::NVGPUDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def FormGPUModulePass : Pass<"qtensor-form-gpu-module", "::mlir::ModuleOp"> {
  let summary = "Make each kernel a `gpu.func` of one `gpu.module`";
  let description = [{
    Runs once equal kernels have been merged, which upstream does only for a
    `func.func`. The schedule stays outside, and launches them by nested names.
    Each grid notes the sizes that its kernel ignores. A kernel with more
    parameters than a GPU takes is an error.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect"];
}

def SelectCUDAInstructionsPass
    : Pass<"qtensor-select-cuda-instructions", "::mlir::ModuleOp"> {
  let summary = "Use a GPU's cheaper ways to round and to multiply bytes";
  let description = "No bit of any result changes.";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def ConvertCUDAKernelsToNVVMPass
    : Pass<"qtensor-convert-cuda-kernels-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lower CUDA kernels to the LLVM and NVVM dialects";
  let description = [{
    Applies upstream's conversions, with bare pointers, aligned vectors, and
    32-bit indices wherever a kernel's buffers allow them. Math ops become
    LLVM's exactly rounded intrinsics, and never calls of libdevice.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}

#endif // QTENSOR_CODEGEN_TARGETS_CUDA_PASSES_TD
