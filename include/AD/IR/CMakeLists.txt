ad_tablegen(ADOpsIncGen ADOps.td
  ADOps.h.inc -gen-op-decls
  ADOps.cpp.inc -gen-op-defs
  ADTypes.h.inc "-gen-typedef-decls -typedefs-dialect=ad"
  ADTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=ad"
  ADDialect.h.inc "-gen-dialect-decls -dialect=ad"
  ADDialect.cpp.inc "-gen-dialect-defs -dialect=ad")
ad_tablegen(ADRulesIncGen Rules.td
  Rules.h.inc -gen-op-interface-decls
  Rules.cpp.inc -gen-op-interface-defs)
ad_tablegen(ADTypesIncGen Types.td
  Types.h.inc -gen-type-interface-decls
  Types.cpp.inc -gen-type-interface-defs)
