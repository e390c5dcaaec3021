ad_tablegen(ADOpsIncGen ADOps.td
  ADOps.h.inc -gen-op-decls
  ADOps.cpp.inc -gen-op-defs
  ADDialect.h.inc "-gen-dialect-decls -dialect=ad"
  ADDialect.cpp.inc "-gen-dialect-defs -dialect=ad")
