# Two copies of MLIR in one process break type identity, so everything links the
# shared libraries and nothing links MLIR's static components.
add_library(QTensorUpstream INTERFACE)
target_link_libraries(QTensorUpstream INTERFACE MLIR LLVM)
target_compile_features(QTensorUpstream INTERFACE
  $<INSTALL_INTERFACE:cxx_std_20>)
qtensor_install(QTensorUpstream Compiler)

get_target_property(mlir_library MLIR LOCATION)
execute_process(COMMAND ${CMAKE_READELF} -p .comment ${mlir_library}
  OUTPUT_VARIABLE mlir_compilers COMMAND_ERROR_IS_FATAL ANY)
if(NOT mlir_compilers MATCHES "clang version")
  set(QTENSOR_MLIR_IS_FROM_GCC ON)
endif()

# One precompiled header of upstream MLIR serves every target that uses MLIR.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(QTensorPrecompiled STATIC ${PROJECT_BINARY_DIR}/Precompiled.cpp)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Without a timestamp the header is reproducible, so ccache can keep it.
  target_compile_options(QTensorPrecompiled PRIVATE
    "SHELL:-Xclang -fno-pch-timestamp")
  if(QTENSOR_MLIR_IS_FROM_GCC)
    target_precompile_headers(QTensorPrecompiled PRIVATE
      ${PROJECT_SOURCE_DIR}/cmake/GCCTypeIDs.h)
  endif()
endif()
target_precompile_headers(QTensorPrecompiled PRIVATE
  ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

# Stands for every header that TableGen writes.
add_custom_target(qtensor-headers)

# Generates the files in ARGN, given as pairs of an output and a generator flag,
# from the TableGen file `source`.
function(qtensor_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    mlir_tablegen(${output} ${flags})
  endwhile()
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/include
    ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  string(MAKE_C_IDENTIFIER ${name} name)
  add_public_tablegen_target(${name})
  add_dependencies(qtensor-headers ${name})
endfunction()

# Lets `target` use MLIR and our generated headers. With headers in ARGN, it
# gets a precompiled header of its own, which has those too.
function(qtensor_use_mlir target)
  target_link_libraries(${target} PRIVATE QTensorUpstream)
  if(ARGN)
    get_target_property(shared QTensorPrecompiled PRECOMPILE_HEADERS)
    target_precompile_headers(${target} PRIVATE ${shared} ${ARGN})
    target_compile_options(${target} PRIVATE
      $<TARGET_PROPERTY:QTensorPrecompiled,COMPILE_OPTIONS>)
  else()
    target_precompile_headers(${target} REUSE_FROM QTensorPrecompiled)
  endif()
  add_dependencies(${target} qtensor-headers)
endfunction()

# add_qtensor_library(name [INTERNAL] sources... [LINK libraries...]
#                     [PRECOMPILE headers...])
#
# An internal library is not installed.
function(add_qtensor_library name)
  cmake_parse_arguments(ARG INTERNAL "" "LINK;PRECOMPILE" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK} QTensorUpstream)
  qtensor_use_mlir(${name} ${ARG_PRECOMPILE})
  # Most of a source's time goes into upstream's templates, which a batch of
  # sources instantiates once.
  set_target_properties(${name} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
  if(NOT ARG_INTERNAL)
    qtensor_install(${name} Compiler)
  endif()
endfunction()

# add_qtensor_tool(name sources... [LINK libraries...])
function(add_qtensor_tool name)
  cmake_parse_arguments(ARG "" "" LINK ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  # The precompiled header is built with -fPIC, and -fPIE would not match it.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC)
  qtensor_use_mlir(${name})
endfunction()
