add_qtensor_library(QTensorToLinalg
  Control.cpp
  Elementwise.cpp
  FixedPoint.cpp
  FoldTransposes.cpp
  LinalgBuilder.cpp
  Lines.cpp
  Movement.cpp
  QTensorToLinalg.cpp
  Quantizers.cpp
  Reductions.cpp
  Sorts.cpp
  Updates.cpp
  LINK QTensorDialect QTensorTransforms)
