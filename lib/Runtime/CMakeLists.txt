# The runtime needs neither LLVM nor PyTorch.
add_library(QTensorRuntime SHARED
  CAPI.cpp
  Context.cpp
  KernelLibrary.cpp
  Memory.cpp
  Model.cpp
  Signature.cpp
  ThreadPool.cpp)
set_target_properties(QTensorRuntime PROPERTIES OUTPUT_NAME qtensor_runtime)
target_link_libraries(QTensorRuntime PRIVATE
  QTensorFormat Threads::Threads ${CMAKE_DL_LIBS})
