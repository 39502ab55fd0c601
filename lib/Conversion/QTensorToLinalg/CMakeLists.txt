add_qtensor_library(QTensorToLinalg
  Control.cpp
  Elementwise.cpp
  FoldTransposes.cpp
  LinalgBuilder.cpp
  Movement.cpp
  QTensorToLinalg.cpp
  Quantizers.cpp
  Reductions.cpp
  LINK QTensorDialect QTensorTransforms)
