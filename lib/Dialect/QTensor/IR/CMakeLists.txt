add_qtensor_library(QTensorDialect
  DimOps.cpp
  DimRules.cpp
  Einsum.cpp
  EpsLaws.cpp
  Folders.cpp
  Grid.cpp
  GridAlgebra.cpp
  LeastSizes.cpp
  NameOps.cpp
  QTensorAttrs.cpp
  QTensorDialect.cpp
  QTensorOps.cpp
  QTensorTypes.cpp
  Size.cpp
  SizeSyntax.cpp
  TensorBuilder.cpp
  LINK QTensorSupport)
