add_qtensor_library(QTensorDialect
  DimRules.cpp
  EpsLaws.cpp
  Folders.cpp
  Grid.cpp
  GridAlgebra.cpp
  QTensorAttrs.cpp
  QTensorDialect.cpp
  QTensorOps.cpp
  QTensorTypes.cpp
  Size.cpp
  LINK QTensorSupport)
