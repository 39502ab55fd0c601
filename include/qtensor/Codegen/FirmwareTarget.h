//===- FirmwareTarget.h - A target with no runtime --------------*- C++ -*-===//

#ifndef QTENSOR_CODEGEN_FIRMWARETARGET_H
#define QTENSOR_CODEGEN_FIRMWARETARGET_H

#include "qtensor/Codegen/Target.h"

namespace mlir::qtensor {

/// An object or a source file.
struct FirmwareCode {
  std::string contents;
  /// All that it puts in flash, or 0 if another compiler decides that.
  int64_t flashBytes = 0;
  /// The most that a call takes.
  int64_t stackBytes = 0;
};

/// Its schedules become functions, which users link into their own program.
/// Every size must be static, and every element an integer.
class FirmwareTarget : public Target {
public:
  /// The alignment that suits every element type.
  static constexpr int64_t kArenaAlignment = 8;

  bool isFirmware() const final { return true; }

  /// Returns that of its file, with the dot.
  virtual StringRef getExtension() const = 0;
  /// Compiles a module that has been through `buildLowering`.
  virtual FailureOr<FirmwareCode> emitFirmware(ModuleOp module) const = 0;

  FailureOr<std::string> emitCode(ModuleOp module) const final {
    return emitError(module.getLoc())
           << name << " gives firmware, which no .qtm file can hold";
  }

protected:
  using Target::Target;
};

} // namespace mlir::qtensor

#endif // QTENSOR_CODEGEN_FIRMWARETARGET_H
