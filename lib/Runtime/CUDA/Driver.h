//===- Driver.h - The CUDA driver, found at run time ------------*- C++ -*-===//
//
// The part of libcuda.so.1 that the runtime calls, declared here so that the
// build needs no CUDA toolkit. Numbers and layouts are those of cuda.h.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_DRIVER_H
#define QTENSOR_LIB_RUNTIME_CUDA_DRIVER_H

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace qtensor::runtime::cuda {

using CUdevice = int;
using CUdeviceptr = uint64_t;
using CUcontext = struct CUctx_st *;
using CUmodule = struct CUmod_st *;
using CUfunction = struct CUfunc_st *;
using CUstream = struct CUstream_st *;
using CUevent = struct CUevent_st *;
using CUgraph = struct CUgraph_st *;
using CUgraphNode = struct CUgraphNode_st *;
using CUgraphExec = struct CUgraphExec_st *;

enum CUresult : int {
  CUDA_SUCCESS = 0,
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_DEVICE_UNAVAILABLE = 46,
  CUDA_ERROR_NO_DEVICE = 100,
  CUDA_ERROR_INVALID_PTX = 218,
  CUDA_ERROR_JIT_COMPILER_NOT_FOUND = 221,
  CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
  CUDA_ERROR_JIT_COMPILATION_DISABLED = 223,
  CUDA_ERROR_NOT_FOUND = 500,
};

constexpr int CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75;
constexpr int CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76;
constexpr int CU_JIT_ERROR_LOG_BUFFER = 5;
constexpr int CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6;
constexpr int CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8;
constexpr int CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2;
constexpr int CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9;
constexpr unsigned CU_MEMORYTYPE_DEVICE = 2;
constexpr unsigned CU_STREAM_NON_BLOCKING = 1;
constexpr int CU_STREAM_CAPTURE_STATUS_NONE = 0;
constexpr unsigned CU_EVENT_DEFAULT = 0;
constexpr unsigned CU_EVENT_DISABLE_TIMING = 2;
constexpr int CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6;
constexpr uint8_t CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC = 1;
constexpr uint8_t CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC = 1;

struct CUlaunchAttribute {
  int id;
  /// A union, whose integer members are the first element.
  alignas(8) std::array<int, 16> value;
};

struct CUlaunchConfig {
  std::array<unsigned, 3> gridDim;
  std::array<unsigned, 3> blockDim;
  unsigned sharedMemBytes;
  CUstream hStream;
  CUlaunchAttribute *attrs;
  unsigned numAttrs;
};

struct CUDA_KERNEL_NODE_PARAMS {
  CUfunction func;
  std::array<unsigned, 3> gridDim;
  std::array<unsigned, 3> blockDim;
  unsigned sharedMemBytes;
  void **kernelParams;
  void **extra;
  void *kern;
  CUcontext ctx;
};

struct CUgraphEdgeData {
  uint8_t from_port;
  uint8_t to_port;
  uint8_t type;
  std::array<uint8_t, 5> reserved;
};

struct CUDA_MEMCPY2D {
  /// cuda.h spells these fields out for each end.
  struct End {
    size_t xInBytes;
    size_t y;
    unsigned memoryType;
    void *host;
    CUdeviceptr device;
    void *array;
    size_t pitch;
  };

  End src;
  End dst;
  size_t WidthInBytes;
  size_t Height;
};

/// CUDA 12.3 is the first whose graphs keep a kernel's early start.
constexpr int kMinDriverVersion = 12030;

/// Applies `X` to the symbol and the parameters of each function.
// clang-format off
#define QT_CUDA_FUNCTIONS(X)                                                   \
  X(cuDriverGetVersion, (int *version))                                        \
  X(cuInit, (unsigned flags))                                                  \
  X(cuGetErrorName, (CUresult error, const char **name))                       \
  X(cuGetErrorString, (CUresult error, const char **text))                     \
  X(cuDeviceGet, (CUdevice *device, int ordinal))                              \
  X(cuDeviceGetCount, (int *count))                                            \
  X(cuDeviceGetName, (char *name, int length, CUdevice device))                \
  X(cuDeviceGetAttribute, (int *value, int attribute, CUdevice device))        \
  X(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device))           \
  X(cuCtxGetCurrent, (CUcontext *context))                                     \
  X(cuCtxGetDevice, (CUdevice *device))                                        \
  X(cuCtxPushCurrent_v2, (CUcontext context))                                  \
  X(cuCtxPopCurrent_v2, (CUcontext *context))                                  \
  X(cuModuleLoadDataEx, (CUmodule *module, const void *image, unsigned count,  \
                         int *options, void **values))                         \
  X(cuModuleUnload, (CUmodule module))                                         \
  X(cuModuleGetFunction, (CUfunction *function, CUmodule module,               \
                          const char *name))                                   \
  X(cuFuncSetAttribute, (CUfunction function, int attribute, int value))       \
  X(cuMemAlloc_v2, (CUdeviceptr *address, size_t size))                        \
  X(cuMemFree_v2, (CUdeviceptr address))                                       \
  X(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t size,             \
                    CUstream stream))                                          \
  X(cuMemcpy2DUnaligned_v2, (const CUDA_MEMCPY2D *copy))                       \
  X(cuMemsetD8Async, (CUdeviceptr to, unsigned char byte, size_t size,         \
                      CUstream stream))                                        \
  X(cuPointerGetAttributes, (unsigned count, int *attributes, void **values,   \
                             CUdeviceptr address))                             \
  X(cuStreamCreate, (CUstream *stream, unsigned flags))                        \
  X(cuStreamDestroy_v2, (CUstream stream))                                     \
  X(cuStreamGetId, (CUstream stream, unsigned long long *id))                  \
  X(cuStreamSynchronize, (CUstream stream))                                    \
  X(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags))       \
  X(cuStreamIsCapturing, (CUstream stream, int *status))                       \
  X(cuEventCreate, (CUevent *event, unsigned flags))                           \
  X(cuEventDestroy_v2, (CUevent event))                                        \
  X(cuEventRecord, (CUevent event, CUstream stream))                           \
  X(cuEventSynchronize, (CUevent event))                                       \
  X(cuEventElapsedTime, (float *milliseconds, CUevent start, CUevent end))     \
  X(cuLaunchKernelEx, (const CUlaunchConfig *config, CUfunction function,      \
                       void **parameters, void **extra))                       \
  X(cuGraphCreate, (CUgraph *graph, unsigned flags))                           \
  X(cuGraphAddKernelNode_v2, (CUgraphNode *node, CUgraph graph,                \
                              const CUgraphNode *earlier, size_t count,        \
                              const CUDA_KERNEL_NODE_PARAMS *params))          \
  X(cuGraphAddEventRecordNode, (CUgraphNode *node, CUgraph graph,              \
                                const CUgraphNode *earlier, size_t count,      \
                                CUevent event))                                \
  X(cuGraphAddDependencies_v2, (CUgraph graph, const CUgraphNode *from,        \
                                const CUgraphNode *to,                         \
                                const CUgraphEdgeData *edges, size_t count))   \
  X(cuGraphInstantiateWithFlags, (CUgraphExec *executable, CUgraph graph,      \
                                  unsigned long long flags))                   \
  X(cuGraphDestroy, (CUgraph graph))                                           \
  X(cuGraphExecDestroy, (CUgraphExec executable))                              \
  X(cuGraphExecKernelNodeSetParams_v2, (CUgraphExec executable,                \
                                        CUgraphNode node,                      \
                                        const CUDA_KERNEL_NODE_PARAMS *params))\
  X(cuGraphLaunch, (CUgraphExec executable, CUstream stream))
// clang-format on

struct Driver {
#define QT_DECLARE(name, parameters) CUresult(*name) parameters;
  QT_CUDA_FUNCTIONS(QT_DECLARE)
#undef QT_DECLARE
  /// That of the process that opened it.
  uint32_t generation;
};

/// Opens and initializes the driver at the first call that can. Throws
/// `QT_UNSUPPORTED` if there is none, it is too old, it has no device, or it is
/// inherited.
const Driver &getDriver();

/// Whether an ancestor opened the driver. Its objects are then not this
/// process's to use or to free.
bool isDriverInherited();

/// Throws unless `result` is success, with a message of "cannot `action`".
void check(CUresult result, std::string_view action, std::string_view log = {});

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_DRIVER_H
