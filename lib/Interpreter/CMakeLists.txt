add_qtensor_library(QTensorInterpreter Interpreter.cpp Ops.cpp
  LINK QTensorDialect)
