add_qtensor_library(QTensorCompiler
  Compiler.cpp ModelWriter.cpp Pipelines.cpp Report.cpp Taps.cpp
  LINK QTensorCodegenCPU QTensorCodegenCUDA QTensorToLinalg QTensorTransforms)
target_link_libraries(QTensorCompiler PRIVATE QTensorFormat)
