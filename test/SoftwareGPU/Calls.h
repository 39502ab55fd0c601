//===- Calls.h - A stand-in for the CUDA driver -----------------*- C++ -*-===//
//
// This directory is test support, and is never installed. It builds a
// libcuda.so.1 that interprets PTX on the host, so that a machine with no GPU
// can catch a wrong kernel. README.md says what it checks and how to use it.
//
// This header has what the driver's calls share.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_TEST_SOFTWAREGPU_CALLS_H
#define QTENSOR_TEST_SOFTWAREGPU_CALLS_H

#include "../../lib/Runtime/CUDA/Driver.h"
#include "DeviceMemory.h"
#include "Fault.h"
#include "Kernel.h"

#include <functional>

namespace qtensor::softgpu {

using namespace runtime::cuda;

// With these, a definition that differs from the runtime's idea of it does not
// compile.
#define QT_EXPORT(name, parameters)                                            \
  extern "C" [[gnu::visibility("default")]] CUresult name parameters;
QT_CUDA_FUNCTIONS(QT_EXPORT)
// These are for tests that play the part of the runtime's caller.
QT_EXPORT(cuCtxSynchronize, ())
QT_EXPORT(cuStreamBeginCapture_v2, (CUstream stream, int mode))
QT_EXPORT(cuStreamEndCapture, (CUstream stream, CUgraph *graph))
#undef QT_EXPORT

/// Counts a call, runs `body` under the one lock, and reports its fault.
CUresult call(const char *name, const std::function<void()> &body);

/// The same, for a call that needs a current context.
CUresult callInContext(const char *name, const std::function<void()> &body);

/// A number that tests read with `softgpu_count`.
int64_t &getCounter(const std::string &name);

/// The memory of the current context's device.
DeviceMemory &getMemory();

/// Objects behind handles. No handle is used twice, so a stale one is caught.
template <typename Handle, typename Object>
class Handles {
public:
  /// `counter` names the count of those that are live.
  explicit Handles(const char *counter) : counter(counter) {}

  Handle add(Object object) {
    ++getCounter(counter);
    auto handle = reinterpret_cast<Handle>(next += 16);
    objects.emplace(handle, std::move(object));
    return handle;
  }

  Object &operator[](Handle handle) {
    auto found = objects.find(handle);
    if (found == objects.end())
      fail(InvalidHandle, "%p is not among the %s", static_cast<void *>(handle),
           counter);
    return found->second;
  }

  void remove(Handle handle) {
    (*this)[handle];
    objects.erase(handle);
    --getCounter(counter);
  }

private:
  const char *counter;
  uintptr_t next = 0x1000;
  /// Never destroyed, since a client may call in while the process exits.
  std::map<Handle, Object> &objects = *new std::map<Handle, Object>;
};

Kernel &getKernel(CUfunction function);

/// Does `work` at once, or adds it to the graph that `stream` is capturing.
void enqueue(CUstream stream, std::function<void()> work);

} // namespace qtensor::softgpu

#endif // QTENSOR_TEST_SOFTWAREGPU_CALLS_H
