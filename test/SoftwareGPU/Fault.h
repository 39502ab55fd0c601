//===- Fault.h - How the software GPU fails ---------------------*- C++ -*-===//

#ifndef QTENSOR_TEST_SOFTWAREGPU_FAULT_H
#define QTENSOR_TEST_SOFTWAREGPU_FAULT_H

#include <cstdarg>
#include <cstdio>
#include <string>

namespace qtensor::softgpu {

/// Applies `X` to each `CUresult` that is used here, with its name and text.
#define QT_SOFTGPU_STATUSES(X)                                                 \
  X(Success, 0, "SUCCESS", "no error")                                         \
  X(InvalidValue, 1, "ERROR_INVALID_VALUE", "invalid argument")                \
  X(OutOfMemory, 2, "ERROR_OUT_OF_MEMORY", "out of memory")                    \
  X(NotInitialized, 3, "ERROR_NOT_INITIALIZED", "not initialized")             \
  X(NoDevice, 100, "ERROR_NO_DEVICE", "no device")                             \
  X(InvalidDevice, 101, "ERROR_INVALID_DEVICE", "invalid device")              \
  X(InvalidContext, 201, "ERROR_INVALID_CONTEXT", "invalid context")           \
  X(InvalidPTX, 218, "ERROR_INVALID_PTX", "invalid PTX")                       \
  X(UnsupportedPTXVersion, 222, "ERROR_UNSUPPORTED_PTX_VERSION",               \
    "unsupported PTX version")                                                 \
  X(JITDisabled, 223, "ERROR_JIT_COMPILATION_DISABLED", "no JIT compilation")  \
  X(InvalidHandle, 400, "ERROR_INVALID_HANDLE", "invalid handle")              \
  X(NotFound, 500, "ERROR_NOT_FOUND", "not found")                             \
  X(IllegalAddress, 700, "ERROR_ILLEGAL_ADDRESS", "illegal address")           \
  X(IllegalInstruction, 715, "ERROR_ILLEGAL_INSTRUCTION",                      \
    "illegal instruction")                                                     \
  X(MisalignedAddress, 716, "ERROR_MISALIGNED_ADDRESS", "misaligned address")  \
  X(LaunchFailed, 719, "ERROR_LAUNCH_FAILED", "launch failed")                 \
  X(CaptureUnsupported, 900, "ERROR_STREAM_CAPTURE_UNSUPPORTED",               \
    "not allowed in a capture")                                                \
  X(CaptureInvalidated, 901, "ERROR_STREAM_CAPTURE_INVALIDATED",               \
    "the capture is spoiled")

enum Status : int {
#define QT_ENUMERATE(status, value, name, text) status = value,
  QT_SOFTGPU_STATUSES(QT_ENUMERATE)
#undef QT_ENUMERATE
};

/// Thrown anywhere. The driver call prints the message and returns the status.
struct Fault {
  Status status;
  std::string message;
};

[[noreturn, gnu::format(printf, 2, 3)]] inline void
fail(Status status, const char *format, ...) {
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof(message), format, arguments);
  va_end(arguments);
  throw Fault{status, message};
}

} // namespace qtensor::softgpu

#endif // QTENSOR_TEST_SOFTWAREGPU_FAULT_H
