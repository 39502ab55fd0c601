add_qtensor_library(QTensorToolSupport
  common/Driver.cpp common/InputOptions.cpp LINK QTensorImport)
target_include_directories(QTensorToolSupport PUBLIC common)

add_qtensor_tool(qt-opt qt-opt/qt-opt.cpp LINK QTensorCompiler)
add_qtensor_tool(qt-translate qt-translate/qt-translate.cpp
  LINK QTensorToolSupport QTensorTorchScript)
add_qtensor_tool(qt-compile qt-compile/qt-compile.cpp
  LINK QTensorCompiler QTensorToolSupport QTensorTorchScript)

add_subdirectory(qt-run)
