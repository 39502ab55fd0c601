# Test support: the runtime, but with guard pages around each buffer, and with
# AMX on any x86 CPU.
add_library(QTensorTestRuntime SHARED GuardedContext.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_subdirectory(../SoftwareAMX ../SoftwareAMX)
  target_sources(QTensorTestRuntime PRIVATE X86Probes.cpp)
  target_link_libraries(QTensorTestRuntime PRIVATE QTensorSoftwareAMX)
endif()
target_include_directories(QTensorTestRuntime PRIVATE
  ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(QTensorTestRuntime PRIVATE QTensorRuntimeCore)
set_target_properties(QTensorTestRuntime PROPERTIES
  OUTPUT_NAME qtensor_test_runtime
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
if(QTENSOR_RUNTIME_ONLY)
  return()
endif()

# `qtensor._runtime` on that library. In a domain of its own, it can be imported
# beside the real one.
nanobind_add_module(QTensorTestBindings NB_STATIC NB_SUPPRESS_WARNINGS NOSTRIP
  STABLE_ABI PROTECT_STACK NB_DOMAIN qtensor_test
  ${PROJECT_SOURCE_DIR}/python/bindings/Runtime.cpp)
target_link_libraries(QTensorTestBindings PRIVATE QTensorTestRuntime)
set_target_properties(QTensorTestBindings PROPERTIES
  OUTPUT_NAME _runtime
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
