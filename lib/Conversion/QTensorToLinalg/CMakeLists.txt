add_qtensor_library(QTensorToLinalg
  Elementwise.cpp
  LinalgBuilder.cpp
  Loops.cpp
  Movement.cpp
  QTensorToLinalg.cpp
  Quantizers.cpp
  Reductions.cpp
  LINK QTensorDialect QTensorTransforms)
