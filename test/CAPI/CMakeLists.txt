# These are C programs, which also shows that the headers are plain C.
function(add_capi_test name source)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES C_STANDARD 99)
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

add_capi_test(qt-capi-test runtime.c QTensorRuntime)
add_capi_test(qt-state-test state.c QTensorRuntime Threads::Threads)
add_capi_test(qt-threads-test threads.c QTensorRuntime Threads::Threads)
add_capi_test(qt-resources-test resources.c QTensorRuntime)
set_target_properties(qt-resources-test PROPERTIES C_STANDARD 11)

if(TARGET QTensorCAPI)
  add_capi_test(qt-compiler-test compiler.c QTensorCAPI QTensorRuntime)
endif()
