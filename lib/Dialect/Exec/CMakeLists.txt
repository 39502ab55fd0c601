add_qtensor_library(QTensorExecDialect ExecOps.cpp View.cpp LINK QTensorSupport)
