add_qtensor_library(QTensorToLinalg
  Elementwise.cpp
  LinalgBuilder.cpp
  Movement.cpp
  QTensorToLinalg.cpp
  Reductions.cpp
  LINK QTensorDialect QTensorTransforms)
