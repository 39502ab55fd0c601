cmake_minimum_required(VERSION 3.26)
project(QTensor VERSION 0.1.0 LANGUAGES C CXX)

option(QTENSOR_ENABLE_ASSERTIONS "Keep assertions in optimized builds" ON)
option(QTENSOR_RUNTIME_ONLY "Build only the runtime and qt-run" OFF)
option(QTENSOR_INCLUDE_TESTS "Build the programs that the tests need" ON)
option(QTENSOR_STATIC_LIBSTDCXX "Link libstdc++ into the runtime and qt-run" ON)
set(QTENSOR_SANITIZERS "" CACHE STRING "What to pass to Clang's -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(FlatBuffers REQUIRED CONFIG NAMES flatbuffers)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Results must not depend on the host compiler, so it may not fuse a multiply
# and an add that the source keeps apart.
add_compile_options(-Wall -Wextra -Wno-unused-parameter -ffp-contract=off)
if(QTENSOR_ENABLE_ASSERTIONS)
  add_compile_options(-UNDEBUG)
endif()
if(QTENSOR_SANITIZERS)
  # The shared form also serves extension modules, in a Python that preloads it.
  add_compile_options(-fsanitize=${QTENSOR_SANITIZERS} -fno-sanitize-recover=all
    -fno-omit-frame-pointer -gline-tables-only)
  add_link_options(-fsanitize=${QTENSOR_SANITIZERS} -shared-libsan)
  if(QTENSOR_SANITIZERS MATCHES address)
    # These guide the fuzzers.
    add_compile_options(-fsanitize-coverage=inline-8bit-counters,pc-table)
  endif()
endif()
include_directories(include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(InstallQTensor)

if(QTENSOR_RUNTIME_ONLY)
  add_subdirectory(include/qtensor/Runtime)
  add_subdirectory(lib/Runtime)
  add_subdirectory(tools/qt-run)
  if(QTENSOR_INCLUDE_TESTS)
    add_subdirectory(test/CAPI)
    # The tests of Arm ask for it by name.
    add_subdirectory(test/TestRuntime EXCLUDE_FROM_ALL)
  endif()
  qtensor_install_package(Runtime)
  return()
endif()

find_package(MLIR 21.1 REQUIRED CONFIG)
find_package(LLD REQUIRED CONFIG)
find_package(Torch REQUIRED CONFIG)
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module
  Development.SABIModule)
find_package(nanobind REQUIRED CONFIG HINTS ${Python_SITELIB}/nanobind/cmake)

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include_directories(SYSTEM ${MLIR_INCLUDE_DIRS})
include(AddQTensor)

add_subdirectory(include/qtensor)
add_subdirectory(lib)
add_subdirectory(tools)
add_subdirectory(python)
if(QTENSOR_INCLUDE_TESTS)
  add_subdirectory(test)
endif()
qtensor_install_package(Runtime Compiler)
