add_qtensor_library(QTensorTransforms
  AffineForm.cpp
  CheckEps.cpp
  Contracts.cpp
  FloatReasons.cpp
  HoistQuantizers.cpp
  Integerize.cpp
  Pointwise.cpp
  PropagateEps.cpp
  RecognizeQuantizers.cpp
  Rescaler.cpp
  Table.cpp
  TensorMap.cpp
  LINK QTensorDialect)
