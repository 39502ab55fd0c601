add_qtensor_library(QTensorImportBuilder
  Convolutions.cpp
  Emitter.cpp
  Matmuls.cpp
  Norms.cpp
  Pools.cpp
  Quantizers.cpp
  Recurrences.cpp
  Reduction.cpp
  Resizes.cpp
  SizeEquations.cpp
  LINK QTensorDialect)
