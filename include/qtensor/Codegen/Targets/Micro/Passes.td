//===- Passes.td - Passes for firmware ---------------------*- tablegen -*-===//

#ifndef QTENSOR_CODEGEN_TARGETS_MICRO_PASSES_TD
#define QTENSOR_CODEGEN_TARGETS_MICRO_PASSES_TD

include "qtensor/Codegen/TargetPass.td"

def PlanStaticArenaPass : TargetPass<"qtensor-plan-static-arena", "c"> {
  let summary = "Give each buffer an offset, for the least peak";
  let description = [{
    Runs after `qtensor-plan-contractions`, on schedules of static sizes. States
    come first. A kernel's output may overlap an input that it is the last to
    read, as far as its outermost loop has read each byte before it writes
    there. That loop goes forward or `backward`, whichever the offsets need.

    Each `fail_if` moves up to the last launch that sets its flags.
  }];
}

def GenerateMicroKernelsPass
    : TargetPass<"qtensor-generate-micro-kernels", "c"> {
  let summary = "Turn each kernel into loops for one small core";
  let description = [{
    Each store becomes loops over register tiles, in the order of its output. A
    contraction with a plan reads packed weights. Each kernel then takes memrefs
    of the element types that it reads, and nothing else. A float is an error.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def ConvertScheduleToFuncPass
    : Pass<"convert-qtexec-to-func", "::mlir::ModuleOp"> {
  let summary = "Make each schedule one function over the caller's arena";
  let description = [{
    Runs after `qtensor-generate-micro-kernels`, and leaves only upstream's
    dialects. In a module called `NAME`, the first schedule becomes `NAME_run`
    and any other `NAME_ENTRY`. Each takes the arena, the inputs and the outputs.
    It returns 0, or the number of the first check that has failed, after which
    it overwrites no state. `NAME_reset` gives the states their first values.
    Constants become globals.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def ConvertFirmwareToLLVMPass
    : Pass<"convert-firmware-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Lower firmware to LLVM, with bare pointers of 32 bits";
  let description = [{
    Runs after `convert-qtexec-to-func` and `convert-scf-to-cf`.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def ConvertFirmwareToEmitCPass
    : Pass<"convert-firmware-to-emitc", "::mlir::ModuleOp"> {
  let summary = "Lower firmware to EmitC, for C99";
  let description = [{
    Runs after `convert-qtexec-to-func`. A memref becomes a pointer. The arena
    holds elements of several types in turn, so those wider than a byte are
    moved with `memcpy`, which C's rules on aliasing allow.
  }];
  let dependentDialects = ["::mlir::emitc::EmitCDialect"];
}

#endif // QTENSOR_CODEGEN_TARGETS_MICRO_PASSES_TD
