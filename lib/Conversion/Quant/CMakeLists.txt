add_qtensor_library(QTensorQuantConversion
  Casts.cpp ExactCast.cpp QTensorToQuant.cpp QuantToQTensor.cpp QuantTypes.cpp
  LINK QTensorDialect QTensorTransforms)
