add_qtensor_library(QTensorQuantConversion
  Casts.cpp
  ExactCast.cpp
  QTensorToQuant.cpp
  QuantToQTensor.cpp
  QuantTypes.cpp
  RaiseElementwise.cpp
  RaiseMoves.cpp
  RaiseReductions.cpp
  LINK QTensorImportBuilder QTensorTransforms)
