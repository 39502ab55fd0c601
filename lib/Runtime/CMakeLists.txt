# The runtime needs neither LLVM, PyTorch nor the CUDA toolkit.
add_library(QTensorRuntime SHARED
  CAPI.cpp
  Context.cpp
  CPU/Affinity.cpp
  CPU/CPUContext.cpp
  CPU/GuardedContext.cpp
  CPU/KernelLibrary.cpp
  CPU/Quota.cpp
  CPU/Rates.cpp
  CPU/ThreadPool.cpp
  CUDA/CUDAContext.cpp
  CUDA/Device.cpp
  CUDA/Driver.cpp
  CUDA/Module.cpp
  CUDA/PendingFailures.cpp
  CUDA/Plan.cpp
  CUDA/Profile.cpp
  Fork.cpp
  Memory.cpp
  Model.cpp
  Schedule.cpp
  Signature.cpp
  Verifier.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_sources(QTensorRuntime PRIVATE CPU/HostArm.cpp)
else()
  target_sources(QTensorRuntime PRIVATE CPU/HostX86.cpp)
endif()
set_target_properties(QTensorRuntime PROPERTIES OUTPUT_NAME qtensor_runtime)
target_link_libraries(QTensorRuntime PRIVATE
  QTensorFormat Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(QTensorRuntime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
qtensor_make_portable(QTensorRuntime)
qtensor_install(QTensorRuntime Runtime)
