add_qtensor_library(QTensorLinalgToGPU
  LinalgToGPU.cpp
  LINK QTensorDialect)
