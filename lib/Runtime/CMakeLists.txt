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
  Memory.cpp
  Model.cpp
  Schedule.cpp
  Signature.cpp
  ThreadPool.cpp)
set_target_properties(QTensorRuntime PROPERTIES OUTPUT_NAME qtensor_runtime)
target_link_libraries(QTensorRuntime PRIVATE
  QTensorFormat Threads::Threads ${CMAKE_DL_LIBS})
