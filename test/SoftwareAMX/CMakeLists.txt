# Test support: AMX for a CPU that lacks it.
add_library(QTensorSoftwareAMX STATIC Decoder.cpp Tiles.cpp Trap.cpp)
target_include_directories(QTensorSoftwareAMX INTERFACE .)
# The products must vectorize.
target_compile_options(QTensorSoftwareAMX PRIVATE -O2 -march=x86-64-v3)

# Only Clang has intrinsics whose tiles it allocates.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  return()
endif()
add_executable(qt-amx-test emulator.cpp)
target_compile_options(qt-amx-test PRIVATE -mamx-tile -mamx-int8)
target_link_libraries(qt-amx-test PRIVATE QTensorSoftwareAMX Threads::Threads)
