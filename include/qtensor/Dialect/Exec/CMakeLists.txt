qtensor_tablegen(ExecOps.td
  ExecDialect.h.inc "-gen-dialect-decls -dialect=qtexec"
  ExecDialect.cpp.inc "-gen-dialect-defs -dialect=qtexec"
  ExecAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=qtexec"
  ExecAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=qtexec"
  ExecOps.h.inc -gen-op-decls
  ExecOps.cpp.inc -gen-op-defs)
