# The package is assembled in the build tree, from links to its sources and
# three extension modules, so that running a model loads neither of the others.
set(package ${PROJECT_BINARY_DIR}/python/qtensor)
file(GLOB_RECURSE old_links ${package}/*.py)
file(REMOVE ${package}/py.typed ${old_links})
file(GLOB_RECURSE sources
  RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/qtensor qtensor/*.py qtensor/py.typed)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH directory)
  # Unlike a glob that is checked again, this leaves a finished build idle.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
    qtensor/${directory})
  file(MAKE_DIRECTORY ${package}/${directory})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/qtensor/${source}
    ${package}/${source} SYMBOLIC)
endforeach()

# What an installer would write, by which torch.compile finds its backend.
set(metadata ${PROJECT_BINARY_DIR}/python/qtensor_mlir.dist-info)
file(CONFIGURE OUTPUT ${metadata}/METADATA CONTENT
  "Metadata-Version: 2.1\nName: qtensor-mlir\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt CONTENT
  "[torch_dynamo_backends]\nqtensor = qtensor._dynamo:backend\n")

file(CONFIGURE OUTPUT ${package}/_build.py CONTENT [[
VERSION = "@PROJECT_VERSION@"
TORCH_VERSION = "@Torch_VERSION_MAJOR@.@Torch_VERSION_MINOR@"
]])

function(add_qtensor_extension name sources)
  list(TRANSFORM sources PREPEND bindings/)
  nanobind_add_module(${name} NB_STATIC NB_SUPPRESS_WARNINGS NOSTRIP NOMINSIZE
    STABLE_ABI PROTECT_STACK NB_DOMAIN qtensor ${sources})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

add_qtensor_extension(_runtime Runtime.cpp QTensorRuntime)
add_qtensor_extension(_compiler
  "Background.cpp;Compiler.cpp;Entries.cpp;Firmware.cpp;Importer.cpp;Interpret.cpp;Padding.cpp;RunPasses.cpp"
  QTensorAllDialects QTensorImport QTensorInterpreter)
add_qtensor_extension(_torchscript TorchScript.cpp QTensorTorchScript)
qtensor_use_mlir(_compiler)
qtensor_use_mlir(_torchscript)

# What a wheel holds besides the package's sources.
set(modules _compiler _runtime _torchscript)
set(tools qt-compile qt-lsp qt-opt qt-read-torchscript qt-run qt-translate)
add_custom_target(qtensor-wheel)
add_dependencies(qtensor-wheel ${modules} ${tools})

add_library(QTensorOlderLibstdcxx OBJECT
  ${PROJECT_SOURCE_DIR}/cmake/OlderLibstdcxx.cpp)
foreach(target _compiler qt-compile qt-lsp qt-opt)
  target_link_libraries(${target} PRIVATE QTensorOlderLibstdcxx)
endforeach()
# This drops the unused symbol by which <iostream> asks for GCC 13's libstdc++.
target_link_options(qt-read-torchscript PRIVATE LINKER:--gc-sections)

list(TRANSFORM modules REPLACE ".+" [["$<TARGET_FILE:\0>"]])
list(TRANSFORM tools REPLACE ".+" [["$<TARGET_FILE:\0>"]])
list(JOIN modules " " modules)
list(JOIN tools " " tools)
configure_file(Wheel.cmake.in Wheel.cmake.in @ONLY)
file(GENERATE OUTPUT Wheel.cmake
  INPUT ${CMAKE_CURRENT_BINARY_DIR}/Wheel.cmake.in)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/Wheel.cmake
  COMPONENT Wheel EXCLUDE_FROM_ALL)
install(FILES ${package}/_build.py
  DESTINATION qtensor COMPONENT Wheel EXCLUDE_FROM_ALL)
install(FILES ${PROJECT_SOURCE_DIR}/include/qtensor-c/Runtime.h
  DESTINATION qtensor/include/qtensor-c COMPONENT Wheel EXCLUDE_FROM_ALL)
