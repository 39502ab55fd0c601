qtensor_tablegen(QTensorOps.td
  QTensorDialect.h.inc -gen-dialect-decls
  QTensorDialect.cpp.inc -gen-dialect-defs
  QTensorEnums.h.inc -gen-enum-decls
  QTensorEnums.cpp.inc -gen-enum-defs
  QTensorAttrs.h.inc -gen-attrdef-decls
  QTensorAttrs.cpp.inc -gen-attrdef-defs
  QTensorTypes.h.inc -gen-typedef-decls
  QTensorTypes.cpp.inc -gen-typedef-defs
  QTensorOps.h.inc -gen-op-decls
  QTensorOps.cpp.inc -gen-op-defs)
qtensor_tablegen(QTensorInterfaces.td
  QTensorInterfaces.h.inc -gen-op-interface-decls
  QTensorInterfaces.cpp.inc -gen-op-interface-defs)
