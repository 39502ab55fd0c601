add_qtensor_library(QTensorSupport
  Cancellation.cpp DiagnosticCollector.cpp NDArray.cpp)
