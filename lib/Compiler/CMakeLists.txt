add_qtensor_library(QTensorCompiler
  Compiler.cpp
  Firmware/Budgets.cpp
  Firmware/Codings.cpp
  Firmware/Firmware.cpp
  Firmware/Header.cpp
  Firmware/SelfTest.cpp
  ModelLimits.cpp
  ModelWriter.cpp
  Padding.cpp
  Pipelines.cpp
  Report.cpp
  ReportTable.cpp
  Steps.cpp
  Taps.cpp
  LINK
  QTensorCodegen
  QTensorLinalgToGPU
  QTensorQuantConversion
  QTensorToLinalg
  QTensorTransforms)
target_link_libraries(QTensorCompiler PRIVATE
  $<BUILD_LOCAL_INTERFACE:QTensorFormat>)

add_qtensor_library(QTensorAllDialects Upstream.cpp LINK QTensorCompiler)
