# The package is assembled in the build tree, from links to its sources and
# three extension modules, so that running a model loads neither of the others.
set(package ${PROJECT_BINARY_DIR}/python/qtensor)
file(MAKE_DIRECTORY ${package})
foreach(source
    __init__.py _arrays.py _autograd_functions.py _capture.py _compile.py
    _constants.py _copying.py _errors.py _fake_quantizers.py _model.py _nncf.py
    _places.py _program_files.py _programs.py _reader.py _replay.py _report.py
    _signature.py _source.py _tracing.py _trees.py py.typed)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/qtensor/${source}
    ${package}/${source} SYMBOLIC)
endforeach()

function(add_qtensor_extension name sources)
  list(TRANSFORM sources PREPEND bindings/)
  nanobind_add_module(${name} NB_STATIC NB_SUPPRESS_WARNINGS NOSTRIP NOMINSIZE
    PROTECT_STACK NB_DOMAIN qtensor ${sources})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

add_qtensor_extension(_runtime Runtime.cpp QTensorRuntime)
add_qtensor_extension(_compiler "Compiler.cpp;Importer.cpp"
  QTensorCompiler QTensorImport QTensorInterpreter)
add_qtensor_extension(_torchscript TorchScript.cpp QTensorTorchScript)
qtensor_use_mlir(_compiler)
qtensor_use_mlir(_torchscript)
