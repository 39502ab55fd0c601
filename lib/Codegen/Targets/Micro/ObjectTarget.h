//===- ObjectTarget.h - A small core that LLVM knows ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TARGETS_MICRO_OBJECTTARGET_H
#define QTENSOR_LIB_CODEGEN_TARGETS_MICRO_OBJECTTARGET_H

#include "MicroTarget.h"

#include "llvm/IR/Function.h"
#include "llvm/Support/CodeGen.h"

namespace mlir::qtensor {

/// Its `features` are LLVM's, and may start with a minus.
class ObjectTarget : public MicroTarget {
public:
  StringRef getExtension() const final { return ".o"; }
  void buildLowering(OpPassManager &pm) const final;
  FailureOr<std::string> emitAssembly(ModuleOp module) const final;
  FailureOr<FirmwareCode> emitFirmware(ModuleOp module) const final;

protected:
  using MicroTarget::MicroTarget;

  /// Registers LLVM's back end. It may be called from any thread, and again.
  virtual void initializeBackEnd() const = 0;
  /// Sees each function last before code generation.
  virtual void adjustFunction(llvm::Function &function) const {}

private:
  FailureOr<FirmwareCode> emit(ModuleOp module,
                               llvm::CodeGenFileType fileType) const;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TARGETS_MICRO_OBJECTTARGET_H
