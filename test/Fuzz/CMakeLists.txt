# A libFuzzer program for each parser. Only in a build with sanitizers do they
# see the coverage of the libraries that they call.
foreach(parser dialect flags npy qtm)
  add_executable(qt-fuzz-${parser} ${parser}.cpp)
  # Unlike -fsanitize=fuzzer, this goes with the precompiled header.
  target_compile_options(qt-fuzz-${parser} PRIVATE
    -fsanitize-coverage=inline-8bit-counters,pc-table)
  target_link_options(qt-fuzz-${parser} PRIVATE -fsanitize=fuzzer)
endforeach()

foreach(target qt-fuzz-dialect qt-fuzz-flags)
  target_link_libraries(${target} PRIVATE QTensorCompiler QTensorImport)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)
  qtensor_use_mlir(${target})
endforeach()

target_link_libraries(qt-fuzz-npy PRIVATE QTensorNpy)
target_link_libraries(qt-fuzz-qtm PRIVATE QTensorFormat QTensorRuntime)
