add_qtensor_library(QTensorQuantConversion
  Casts.cpp QTensorToQuant.cpp QuantToQTensor.cpp QuantTypes.cpp
  LINK QTensorDialect QTensorTransforms)
