add_qtensor_library(QTensorToolSupport INTERNAL
  common/Driver.cpp common/InputOptions.cpp common/ReadModel.cpp
  LINK QTensorImport)
target_compile_definitions(QTensorToolSupport PRIVATE
  QTENSOR_TORCH_VERSION="${Torch_VERSION_MAJOR}.${Torch_VERSION_MINOR}")
target_include_directories(QTensorToolSupport PUBLIC common)

add_qtensor_tool(qt-opt qt-opt/qt-opt.cpp LINK QTensorAllDialects)
add_qtensor_tool(qt-lsp qt-lsp/qt-lsp.cpp LINK QTensorAllDialects)
add_qtensor_tool(qt-translate qt-translate/qt-translate.cpp
  LINK QTensorToolSupport)
add_qtensor_tool(qt-compile qt-compile/qt-compile.cpp
  LINK QTensorCompiler QTensorToolSupport)
add_qtensor_tool(qt-read-torchscript qt-read-torchscript/qt-read-torchscript.cpp
  LINK QTensorToolSupport QTensorTorchScript)

foreach(tool qt-compile qt-lsp qt-opt qt-translate)
  target_compile_definitions(${tool} PRIVATE
    QTENSOR_VERSION="${PROJECT_VERSION}")
endforeach()

add_library(QTensorPlugin MODULE plugin/Plugin.cpp)
qtensor_use_mlir(QTensorPlugin)
target_link_libraries(QTensorPlugin PRIVATE QTensorCompiler)
set_target_properties(QTensorPlugin PROPERTIES OUTPUT_NAME qtensor_plugin)

foreach(target qt-compile qt-lsp qt-opt qt-read-torchscript qt-translate
    QTensorPlugin)
  qtensor_install(${target} Compiler)
endforeach()

add_subdirectory(qt-run)
