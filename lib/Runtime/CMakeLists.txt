# The runtime needs neither LLVM, PyTorch nor the CUDA toolkit.
add_library(QTensorRuntimeCore OBJECT
  Arena.cpp
  CAPI.cpp
  Context.cpp
  CPU/Affinity.cpp
  CPU/CPUContext.cpp
  CPU/Features.cpp
  CPU/Frame.cpp
  CPU/KernelLibrary.cpp
  CPU/Quota.cpp
  CPU/Rates.cpp
  CPU/Slicing.cpp
  CPU/ThreadPool.cpp
  CPU/Work.cpp
  CUDA/CUDAContext.cpp
  CUDA/Device.cpp
  CUDA/Driver.cpp
  CUDA/Graph.cpp
  CUDA/Module.cpp
  CUDA/PendingFailures.cpp
  CUDA/Plan.cpp
  CUDA/Profile.cpp
  Fork.cpp
  MappedFile.cpp
  Memory.cpp
  Model.cpp
  ModelFile.cpp
  Padding/RowGroups.cpp
  Padding/TrimmedBatch.cpp
  Schedule.cpp
  Signature.cpp
  State/Instance.cpp
  State/StateLayout.cpp
  State/StateMemory.cpp
  Verifier.cpp)
target_link_libraries(QTensorRuntimeCore PUBLIC
  QTensorFormat Threads::Threads ${CMAKE_DL_LIBS})
# The thread that reclaims arenas may still be asleep at a `dlclose`.
target_link_options(QTensorRuntimeCore INTERFACE LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)

# test/TestRuntime has the same core, and other versions of the sources that
# only this library lists.
add_library(QTensorRuntime SHARED CPU/CreateContext.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_sources(QTensorRuntimeCore PRIVATE CPU/HostArm.cpp)
else()
  target_sources(QTensorRuntimeCore PRIVATE CPU/HostX86.cpp)
  target_sources(QTensorRuntime PRIVATE CPU/X86Probes.cpp)
endif()
set_target_properties(QTensorRuntime PROPERTIES OUTPUT_NAME qtensor_runtime)
target_link_libraries(QTensorRuntime PRIVATE QTensorRuntimeCore)
qtensor_make_portable(QTensorRuntime)
qtensor_install(QTensorRuntime Runtime)
