# Test support: a stand-in for the CUDA driver. It has a directory of its own,
# so that nothing finds it by accident.
add_library(QTensorSoftwareGPU SHARED
  Arithmetic.cpp
  Conversions.cpp
  DeviceMemory.cpp
  Devices.cpp
  Launch.cpp
  Parser.cpp
  Streams.cpp
  TensorCores.cpp
  Transfers.cpp)
set_target_properties(QTensorSoftwareGPU PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(QTensorSoftwareGPU PRIVATE Threads::Threads)

# The loops over a warp's lanes must vectorize, fma and rounding included.
target_compile_options(QTensorSoftwareGPU PRIVATE -O2 -fno-math-errno)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(QTensorSoftwareGPU PRIVATE -march=x86-64-v3)
endif()
