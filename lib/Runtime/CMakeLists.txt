# The runtime needs neither LLVM, PyTorch nor the CUDA toolkit.
add_library(QTensorRuntime SHARED
  CAPI.cpp
  Context.cpp
  CPUContext.cpp
  CUDA/CUDAContext.cpp
  CUDA/Device.cpp
  CUDA/Driver.cpp
  CUDA/Module.cpp
  CUDA/Plan.cpp
  CUDA/Profile.cpp
  KernelLibrary.cpp
  Limits.cpp
  Memory.cpp
  Model.cpp
  Schedule.cpp
  Signature.cpp
  ThreadPool.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_sources(QTensorRuntime PRIVATE HostArm.cpp)
else()
  target_sources(QTensorRuntime PRIVATE HostX86.cpp)
endif()
set_target_properties(QTensorRuntime PROPERTIES OUTPUT_NAME qtensor_runtime)
target_link_libraries(QTensorRuntime PRIVATE
  QTensorFormat Threads::Threads ${CMAKE_DL_LIBS})
