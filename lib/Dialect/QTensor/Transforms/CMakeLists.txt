add_qtensor_library(QTensorTransforms
  AffineForm.cpp
  CheckEps.cpp
  Contracts.cpp
  Integerize.cpp
  PropagateEps.cpp
  LINK QTensorDialect)
